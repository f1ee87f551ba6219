{# Declares how a row's values are coded, from an `Encoding` of inputs/chunk.py.

   Each file in lib/encodings/ for values of up to a word defines these, where a value is given as its float32 bits:
     encode(bits, column)         the value's code, in the low bits
     decode(word, place, column)  the value whose code is at this place in a word, counting from the low end
   Zeros pad a row past its last column, and must come back as zeros. With `has_state`, both may read `column_state`.
   They may call the functions of float.wgsl. Rows that are copied into an index word for word need no `encode`.
   Values of two words are read four at a time, as float64.wgsl does it. #}
{% macro declare(encoding) %}
{% if encoding.has_state %}
var<storage, read> column_state: array<vec4f>;  // what a codec has learnt of each column, and zeros for the padding
{% endif %}
{% include "lib/encodings/" ~ encoding.part %}

const PER_WORD = {{ encoding.per_word }}u;
{% if not encoding.is_wide %}

// Values 4 * quad to 4 * quad + 3 of those in `words`. The first of the four is in this column.
fn decode_quad(words: vec4u, quad: u32, column: u32) -> vec4u {
    return vec4u(
{% for step in range(4) %}
        decode(words[(4u * quad + {{ step }}u) / PER_WORD], (4u * quad + {{ step }}u) % PER_WORD, column + {{ step }}u),
{% endfor %}
    );
}
{% endif %}
{% endmacro %}

{# An expression for a row's trailer, from one for its first four words, `head`, and one for any next four. #}
{% macro trailer(encoding, head, tail) -%}
{{ "LongTrailer({0}.x, {0}.y, {0}.z, {0}.w, {1})".format(head, tail) if encoding.trailer_words > 4 else head }}
{%- endmacro %}
