"""From WGSL to a pipeline: templates, bindings, the pipeline cache and users' own code."""
