{# One attempt of the streaming loop at its workgroup's pairs. A second one redoes those that left float32's range.

   The rows come through one of the *_rows.wgsl files, each of which defines:
     begin_rows(retrying)             before a sweep
     read_quad(row, quad, retrying)   four features of one of the thread's four rows
     scan(bits, retrying)             takes note of one feature of all four
     share_scan(retrying)             after the sweep
     scanned(slot, sum)               after a barrier, the row's stats and the pair's first sum #}
{% import "metrics/lib/formula.wgsl" as formulas %}

{# Runs the caller's statements for each feature. They can name the rows' `bits` and `b`, and the queries' `a0`... #}
{% macro sweep(formula, shape) %}
    for (var quad = thread % TEAM; quad < params.quads; quad += TEAM) {
        let row0 = read_quad(0u, quad, RETRYING);
        let row1 = read_quad(1u, quad, RETRYING);
        let row2 = read_quad(2u, quad, RETRYING);
        let row3 = read_quad(3u, quad, RETRYING);
{% for q in range(shape.queries) %}
        let query{{ q }} = queries[prepared_query({{ q }}u) * params.query_quads + quad];
{% endfor %}
{% for i in "xyzw" %}
        {
            let bits = vec4u(row0.{{ i }}, row1.{{ i }}, row2.{{ i }}, row3.{{ i }});
            let b = bitcast<vec4<{{ formula.form.word_type }}>>(bits);
{% if formula.weighted %}
            w = weights[4u * quad + {{ loop.index0 }}u].y;
{% endif %}
{% for q in range(shape.queries) %}
            let a{{ q }} = query{{ q }}.{{ i }};
{% endfor %}
{{ caller() -}}
        }
{% endfor %}
    }
{% endmacro %}

{# Sets `peak0`... to the largest differences of the thread's rows, and `result_peaks` to those of its results. #}
{% macro find_peaks(formula, shape) %}
{% call sweep(formula, shape) %}
{% for q in range(shape.queries) %}
            peak{{ q }} = max(peak{{ q }}, bitcast<vec4u>(a{{ q }} - b) & vec4u(~SIGN_BIT));
{% endfor %}
{% endcall %}
{% for q in range(shape.queries) %}
    share({{ q }}u, peak{{ q }});
{% endfor %}
    workgroupBarrier();
{% for q in range(shape.queries) %}
    peak{{ q }} = own_maxima({{ q }}u);
{% endfor %}
    var result_peaks = array<u32, (QUERIES * SLOTS + THREADS - 1u) / THREADS>();
    for (var result = thread; result < QUERIES * SLOTS; result += THREADS) {
        result_peaks[result / THREADS] = team_max(result / SLOTS, result % SLOTS);
    }
    workgroupBarrier();
{% endmacro %}

{% macro define(prefix, formula, shape, retrying) %}
{{ formulas.define(formula, prefix) }}
// Emits the thread's results whose bits are set in `wanted`. Gives the bits of those that need a second attempt.
fn {{ prefix }}attempt(wanted: u32) -> u32 {
    const RETRYING = {{ retrying | lower }};
{% for q in range(shape.queries) %}
{% for n in formula.sums %}
    var sum{{ q }}_{{ n }} = vec4f();
{% endfor %}
    var peak{{ q }} = vec4u();
{% endfor %}
    begin_rows(RETRYING);
{{ find_peaks(formula, shape) if formula.finds_peak }}
{% call sweep(formula, shape) %}
            scan(bits, RETRYING);
{% for q in range(shape.queries) %}
{% for n in formula.sums %}
            sum{{ q }}_{{ n }} = {{ prefix }}add_terms{{ n }}(sum{{ q }}_{{ n }}, a{{ q }}, b, bitcast<vec4f>(peak{{ q }}));
{% endfor %}
{% endfor %}
{% endcall %}
{% for q in range(shape.queries) %}
{% for n in formula.sums %}
    share({{ n }}u * QUERIES + {{ q }}u, bitcast<vec4u>(sum{{ q }}_{{ n }}));
{% endfor %}
{% endfor %}
    share_scan(RETRYING);
    workgroupBarrier();

    var out_of_range = 0u;
    for (var result = thread; result < QUERIES * SLOTS; result += THREADS) {
        let number = result / SLOTS;
        let slot = result % SLOTS;
        let row = scanned(slot, {{ "bitcast<f32>(team_max(number, slot))" if formula.maximum else "team_sum(number, slot)" }});
        let own_stats = query_stats[prepared_query(number)];
        let distance = {{ prefix }}finish(
            row.sum,
{% for n in formula.sums[1:] %}
            team_sum({{ n }}u * QUERIES + number, slot),
{% endfor %}
            {{ "bitcast<f32>(result_peaks[result / THREADS])" if formula.finds_peak else "0.0" }},
            own_stats,
            row.stats,
        );
        let stats = own_stats | row.stats;
        let bit = 1u << (result / THREADS);
        out_of_range |= select(0u, bit, !RETRYING & (row.needs_rescaling | needs_rescue(distance, stats)));
        if (bit & wanted & ~out_of_range) != 0u {
            emit(first_query + number, slot, distance, stats);
        }
    }
    return out_of_range;
}
{% endmacro %}
