// Runs a dispatch, with a workgroup's threads as coroutines that take turns from one barrier to the next.
// building.py puts this after a kernel, with its `SIZE`, its `workgroup_memory` and the `invoke` that calls it.
#include <setjmp.h>
#include <ucontext.h>

namespace metal {
constexpr uint THREADS = SIZE[0] * SIZE[1] * SIZE[2];
// Workgroup memory starts as this, which is a NaN and a huge index, and which no kernel uses as a mark.
constexpr uint POISON = 0x7fa5a5a5;
constexpr int ENDED = 0;

static jmp_buf scheduler, threads[THREADS];
static uint current;
static int waits_at[THREADS];

// Unlike swapcontext, this makes no system call.
[[gnu::noinline]] static void pass(jmp_buf from, jmp_buf to) { if (!_setjmp(from)) _longjmp(to, 1); }

void wait_at(int line) {
    waits_at[current] = line;
    pass(threads[current], scheduler);
}

static uint3 place_of(uint number, uint3 size) {
    return uint3(number % size.x, number / size.x % size.y, number / size.x / size.y);
}

// Gives 0 if threads part, and then `parted` has the two lines that they stopped at.
extern "C" int dispatch(uint width, uint height, uint depth, int backwards, Memory* memory, int* parted) {
    static char stacks[THREADS][1 << 16];
    static uint3 group, grid;
    static Memory* bound;
    bound = memory;
    grid = uint3(width, height, depth);
    for (current = 0; current < THREADS; current++) {
        ucontext_t start;
        getcontext(&start);
        start.uc_stack = {.ss_sp = stacks[current], .ss_size = sizeof stacks[0]};
        makecontext(&start, [] {
            for (uint3 size(SIZE[0], SIZE[1], SIZE[2]);;) {
                wait_at(ENDED);
                invoke(group, grid, size, place_of(current, size), current, bound);
            }
        }, 0);
        if (!_setjmp(scheduler)) setcontext(&start);
    }
    for (uint turn = 0, groups = width * height * depth; turn < groups; turn++) {
        group = place_of(backwards ? groups - 1 - turn : turn, grid);
        for (uint word = 0; word < sizeof workgroup_memory / 4; word++) ((uint*)&workgroup_memory)[word] = POISON;
        do {
            for (uint step = 0; step < THREADS; step++) {
                current = backwards ? THREADS - 1 - step : step;
                pass(scheduler, threads[current]);
            }
            for (int line : waits_at) {
                if (line != waits_at[0]) return parted[0] = waits_at[0], parted[1] = line, 0;
            }
        } while (waits_at[0] != ENDED);
    }
    return 1;
}
}
