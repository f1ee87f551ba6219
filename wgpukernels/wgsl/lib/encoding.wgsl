{# Declares how a row's values are coded, from an `Encoding` of inputs/chunk.py.

   Each file in lib/encodings/ for values of up to a word defines these, where a value is given as its float32 bits:
     encode(bits)         the value's code, in the low bits. Zero must have the code 0.
     decode(word, place)  the value whose code is at this place in a word, counting from the low end
   They may call the functions of float.wgsl. Rows that are copied into an index word for word need no `encode`.
   Values of two words are read four at a time, as float64.wgsl does it. #}
{% macro declare(encoding) %}
{% include "lib/encodings/" ~ encoding.part %}

const PER_WORD = {{ encoding.per_word }}u;
{% if not encoding.is_wide %}

fn decode_at(words: vec4u, place: u32) -> u32 {
    return decode(words[place / PER_WORD], place % PER_WORD);
}

// Values 4 * quad to 4 * quad + 3 of those in `words`.
fn decode_quad(words: vec4u, quad: u32) -> vec4u {
    return vec4u(
        decode_at(words, 4u * quad),
        decode_at(words, 4u * quad + 1u),
        decode_at(words, 4u * quad + 2u),
        decode_at(words, 4u * quad + 3u),
    );
}
{% endif %}
{% endmacro %}

{# An expression for a row's trailer, from one for its first four words, `head`, and one for any next four. #}
{% macro trailer(encoding, head, tail) -%}
{{ "LongTrailer({0}.x, {0}.y, {0}.z, {0}.w, {1})".format(head, tail) if encoding.trailer_words > 4 else head }}
{%- endmacro %}
