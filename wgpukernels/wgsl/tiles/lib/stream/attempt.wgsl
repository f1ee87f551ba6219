{# One attempt of the streaming loop at its workgroup's pairs. A second one redoes those that need a rescue.

   The rows come through one of the *_rows.wgsl files, each of which defines:
     begin_rows(retrying)             before a sweep
     read_quad(row, quad, retrying)   four words of one of the thread's four rows
     read_split(row, quad)            only for plain rows: four features, each as the words of three floats
     scan(bits, retrying)             takes note of one feature of all four
     share_scan(retrying)             after the sweep
     scanned(slot, sum, retrying)     after a barrier, the row's stats and the pair's first sum #}
{% import "metrics/lib/formula.wgsl" as formulas %}

{# Runs the caller's statements for each feature. They can name `bits`, which has the first part of the four rows'
   values, and a query's operands `a0` and `b0`, `a1` and `b1`... #}
{% macro sweep(formula, shape) %}
{% set form, loads = formula.form, formula.form.value_words %}
    for (var quad = thread % TEAM; quad < params.quads; quad += TEAM) {
{% for row in range(4) %}
{% if form.join and formula.in_place_part %}
        let row{{ row }} = read_split({{ row }}u, quad);
{% else %}
        let row{{ row }} = array({% for load in range(loads) %}read_quad({{ row }}u, {{ loads }}u * quad + {{ load }}u, RETRYING),{% endfor %});
{% endif %}
{% endfor %}
{% for q in range(shape.queries) %}
        let query{{ q }} = array({% for load in range(loads) %}queries[prepared_query({{ q }}u) * params.query_quads + {{ loads }}u * quad + {{ load }}u],{% endfor %});
{% endfor %}
{% for feature in range(4) %}
        {{ "if 4u * quad + %du < params.dim " % feature if formula.skips_padding }}{
{% for part in range(form.parts) %}
{% set at = "[%d].%s" % ((feature * loads + part) // 4, "xyzw"[(feature * loads + part) % 4]) %}
            let right{{ part }} = bitcast<vec4<{{ form.word_type }}>>(vec4u(row0{{ at }}, row1{{ at }}, row2{{ at }}, row3{{ at }}));
{% for q in range(shape.queries) %}
            let left{{ q }}_{{ part }} = query{{ q }}{{ at }};
{% endfor %}
{% endfor %}
            let bits = bitcast<vec4u>(right0);
{% if formula.weighted %}
            w = weights[4u * quad + {{ feature }}u].y;
{% endif %}
{% for q in range(shape.queries) %}
{% set a = form.each_part("left%d_{}" % q) %}
            let a{{ q }} = {{ formulas.left(form, a) }};
            let b{{ q }} = {{ formulas.right(form, a, form.each_part("right{}")) }};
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
            peak{{ q }} = max(peak{{ q }}, bitcast<vec4u>(a{{ q }} - b{{ q }}) & vec4u(~SIGN_BIT));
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
    var sum{{ q }}_{{ n }} = vec4<{{ formula.sum_type }}>();
{% endfor %}
    var peak{{ q }} = vec4u();
{% endfor %}
    begin_rows(RETRYING);
{{ find_peaks(formula, shape) if formula.finds_peak }}
{% call sweep(formula, shape) %}
            scan(bits, RETRYING);
{% for q in range(shape.queries) %}
{% for n in formula.sums %}
            sum{{ q }}_{{ n }} = {{ prefix }}add_terms{{ n }}(sum{{ q }}_{{ n }}, a{{ q }}, b{{ q }}, bitcast<vec4f>(peak{{ q }}));
{% endfor %}
{% endfor %}
{% endcall %}
{% for q in range(shape.queries) %}
{% for n in formula.sums %}
    share({{ n }}u * QUERIES + {{ q }}u, bitcast<vec4u>({{ "" if formula.maximum else "vec4f" }}(sum{{ q }}_{{ n }})));
{% endfor %}
{% endfor %}
    share_scan(RETRYING);
    workgroupBarrier();

    var out_of_range = 0u;
    for (var result = thread; result < QUERIES * SLOTS; result += THREADS) {
        let number = result / SLOTS;
        let slot = result % SLOTS;
        let row = scanned(slot, {{ "0.0" if formula.maximum else "team_sum(number, slot)" }}, RETRYING);
        let own_stats = query_stats[prepared_query(number)];
        let distance = {{ prefix }}finish(
            {{ ("bitcast<%s>(team_max(number, slot))" if formula.maximum else "%s(row.sum)") % formula.sum_type }},
{% for n in formula.sums[1:] %}
            {{ formula.sum_type }}(team_sum({{ n }}u * QUERIES + number, slot)),
{% endfor %}
            {{ "bitcast<f32>(result_peaks[result / THREADS])" if formula.finds_peak else "0.0" }},
            own_stats,
            row.stats,
        );
        let flags = vec2u(own_stats{{ formula.form.flag_word }}, row.stats{{ formula.form.flag_word }});
        let bit = 1u << (result / THREADS);
        out_of_range |= select(0u, bit, !RETRYING & (row.needs_rescaling | needs_rescue(distance, flags.x, flags.y)));
        if (bit & wanted & ~out_of_range) != 0u {
            emit(first_query + number, slot, distance, flags.x | flags.y);
        }
    }
    return out_of_range;
}
{% endmacro %}
