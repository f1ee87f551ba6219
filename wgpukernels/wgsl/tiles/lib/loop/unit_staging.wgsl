{# Copies bytes from the loader to workgroup memory for units.wgsl, as the type of value that the matrix units take.

   A quad of a panel has one word of each of four rows, and the units need each row's values side by side. So a thread loads
   a share, which is enough words of four rows to fill a quad of the stage for each, and regroups them in its registers. #}

{% macro declare(units) %}
const STAGE_QUADS = {{ units.stage_quads }}u;
const STAGE_PITCH = {{ units.stage_pitch }}u;
const SHARE_WORDS = {{ units.share_words }}u;

var<workgroup> left_stage: array<vec4u, {{ units.height }}u * STAGE_PITCH>;
var<workgroup> right_stage: array<vec4u, {{ units.width }}u * STAGE_PITCH>;

alias Share = array<vec4u, SHARE_WORDS>;
{% for side, rows, panel, panels in (("left", units.height, "HEIGHT", "tile_rows"), ("right", units.width, "WIDTH", "tile_columns")) %}

// Words past a row's end are zero. A tile past the last is the last one again.
fn {{ side }}_share(first_tile: u32, turn: u32, steps: u32, number: u32) -> Share {
    const PANEL_QUADS = {{ panel }} / 4u;
    let quad = number % {{ rows // 4 }}u;
    let panel = min(first_tile + quad / PANEL_QUADS, params.{{ panels }} - 1u);
    let word = (turn * STAGE_QUADS + number / {{ rows // 4 }}u) * SHARE_WORDS;
    var share = array<vec4u, SHARE_WORDS>();
    if word < steps * STEP && number < {{ rows // 4 }}u * STAGE_QUADS {
{% for n in range(units.share_words) %}
        share[{{ n }}] = load_{{ side }}(panel, word / STEP, (word % STEP + {{ n }}u) * PANEL_QUADS + quad % PANEL_QUADS);
{% endfor %}
    }
    return share;
}

fn stash_{{ side }}(share: Share, stage: u32, number: u32) {
    const PANEL_QUADS = {{ panel }} / 4u;
    let quad = number % {{ rows // 4 }}u;
    let at = (quad / PANEL_QUADS * {{ panel }} + quad % PANEL_QUADS) * STAGE_PITCH + stage + number / {{ rows // 4 }}u;
    if number < {{ rows // 4 }}u * STAGE_QUADS {
{% for i in "xyzw" %}
        {{ side }}_stage[at + {{ loop.index0 }}u * PANEL_QUADS * STAGE_PITCH] = converted(vec4u({% for n in range(4) %}{{ "share[%d].%s" % (n, i) if n < units.share_words else "0u" }}, {% endfor %}));
{% endfor %}
    }
}
{% endfor %}

fn converted(words: vec4u) -> vec4u {
{% if units.shape.component == "i8" %}
    return words;
{% elif units.shape.component == "f16" %}
    let first = vec4f(unpack4xI8(words.x));
    let second = vec4f(unpack4xI8(words.y));
    return vec4u(pack2x16float(first.xy), pack2x16float(first.zw), pack2x16float(second.xy), pack2x16float(second.zw));
{% else %}
    return bitcast<vec4u>(vec4f(unpack4xI8(words.x)));
{% endif %}
}
{% endmacro %}

{# Loads the thread's shares of a turn. #}
{% macro fetch(units, turn, steps, declare="") %}
{% for side, rows, first_tile in (("left", units.height, "tile_row"), ("right", units.width, "tile_column")) %}
{% for first in range(0, rows // 4 * units.stage_quads, units.threads) %}
        {{ declare }}next_{{ side }}{{ first }} = {{ side }}_share({{ first_tile }}, {{ turn }}, {{ steps }}, {{ first }}u + thread % THREADS);
{% endfor %}
{% endfor %}
{% endmacro %}

{# Writes what `fetch` loaded to the stage. #}
{% macro stash(units, stage) %}
{% for side, rows in (("left", units.height), ("right", units.width)) %}
{% for first in range(0, rows // 4 * units.stage_quads, units.threads) %}
        stash_{{ side }}(next_{{ side }}{{ first }}, {{ stage }}, {{ first }}u + thread % THREADS);
{% endfor %}
{% endfor %}
{% endmacro %}
