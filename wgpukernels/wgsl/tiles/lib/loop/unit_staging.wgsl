{# Copies values from the loader to workgroup memory for units.wgsl, as the type of value that the matrix units take.
   The stage has a row for each of the patch's rows, and then one for each of its columns.

   A quad of a panel has one word of each of four rows, but the units need each row's values side by side. So a thread loads
   a share, which is enough words of four rows to fill a quad of the stage for each, and regroups them in its registers. #}

{% macro declare(units) %}
const STAGE_QUADS = {{ units.stage_quads }}u;
const STAGE_PITCH = {{ units.stage_pitch }}u;
const SHARE_WORDS = {{ units.share_words }}u;

var<workgroup> stage: array<vec4u, {{ units.workgroup_quads }}>;
{% for side, first_row, rows, panel, axis in (("left", 0, units.height, "HEIGHT", "x"), ("right", units.height, units.width, "WIDTH", "y")) %}

// Words past a row's end are zero. A tile past the last is the last one again.
fn fetch_{{ side }}(first_tile: u32, turn: u32, steps: u32, number: u32) -> array<vec4u, 4> {
    const PANEL_QUADS = {{ panel }} / 4u;
    let quad = number % {{ rows // 4 }}u;
    let panel = min(first_tile + quad / PANEL_QUADS, end_tile().{{ axis }} - 1u);
    let word = (turn * STAGE_QUADS + number / {{ rows // 4 }}u) * SHARE_WORDS;
    var share = array<vec4u, 4>();
    if word < steps * STEP {
{% for n in range(units.share_words) %}
        share[{{ n }}] = bitcast<vec4u>(load_{{ side }}(panel, word / STEP, (word % STEP + {{ n }}u) * PANEL_QUADS + quad % PANEL_QUADS));
{% endfor %}
    }
    return share;
}

fn stash_{{ side }}(share: array<vec4u, 4>, number: u32) {
    const PANEL_QUADS = {{ panel }} / 4u;
    let quad = number % {{ rows // 4 }}u;
    let at = ({{ first_row }}u + quad / PANEL_QUADS * {{ panel }} + quad % PANEL_QUADS) * STAGE_PITCH + number / {{ rows // 4 }}u;
{% for i in "xyzw" %}
    stage[at + {{ loop.index0 }}u * PANEL_QUADS * STAGE_PITCH] = converted(vec4u({% for n in range(4) %}share[{{ n }}].{{ i }}, {% endfor %}));
{% endfor %}
}
{% endfor %}

fn converted(words: vec4u) -> vec4u {
{% if not units.widens %}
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

{# Declares the thread's shares, and loads those of the first turn. #}
{% macro start(units, steps) %}
{% for first in range(0, (units.height + units.width) // 4 * units.stage_quads, units.threads) %}
    var share{{ first }} = array<vec4u, 4>();
{% endfor %}
{{ fetch(units, "0u", steps) -}}
{% endmacro %}

{% macro fetch(units, turn, steps) %}
{% call(share, side, number) each_share(units) %}
{{ share }} = fetch_{{ side }}({{ "tile_row" if side == "left" else "tile_column" }}, {{ turn }}, {{ steps }}, {{ number }});
{%- endcall %}
{% endmacro %}

{# Writes what `fetch` loaded to the stage. #}
{% macro stash(units) %}
{% call(share, side, number) each_share(units) %}
stash_{{ side }}({{ share }}, {{ number }});
{%- endcall %}
{% endmacro %}

{# Deals out the left operand's shares to the threads, and then the right one's. The caller gives a statement for one share. #}
{% macro each_share(units) %}
{% set middle, total = units.height // 4 * units.stage_quads, (units.height + units.width) // 4 * units.stage_quads %}
{% for side, begin, end in (("left", 0, middle), ("right", middle, total)) %}
{% for first in range(begin - begin % units.threads, end, units.threads) %}
{% set is_whole = begin <= first and first + units.threads <= end %}
{% set number = "thread + %du - %du" % (first, begin) %}
        {{ "if %s < %du " % (number, end - begin) if not is_whole }}{ {{ caller("share%d" % first, side, number) }} }
{% endfor %}
{% endfor %}
{% endmacro %}
