"""The sizes and crossover points that suit a device."""
