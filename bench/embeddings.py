"""Sentence embeddings of English prose. Needs `torch`, `transformers` and these Debian packages:

dict-gcide and linux-doc (GPL), dict-wn (WordNet licence), dict-foldoc (GFDL), dict-jargon (public domain),
python3-doc (PSF) and fortunes (BSD). EMBEDDINGS_TEXT names a plain-text file to use in their place, and
EMBEDDINGS_MODELS a folder that holds the models under their full names.
"""

import gzip
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
CACHE = Path(__file__).parents[1] / "build" / "embeddings"
WORDS = 8  # The longest passage of which the text has over a million.
MAX_TOKENS = 32  # More is rarely prose, and every rare length costs a batch.
BLOCK = 1 << 19
_SOURCES = [f"dictd/{name}.dict.dz" for name in ("gcide", "wn", "foldoc", "jargon")]
_SOURCES += [
    "games/fortunes/*.u8",
    "doc/python3.*/html/_sources/**/*.txt",
    "doc/linux-doc-*/html/_sources/**/*.txt",
]
_MARKUP = r"(?m)\[(?:[^][]|\[[^][]*\])*\]|\\[^\\\n]*\\|<[^<>\n]*>|--[A-Z].*|:[\w:]+:`|^ *\.\. .*|\w+://\S+"
_BREAK = r"\n\s*\n|\n%\n|\n(?:\S.*\n)? +(?:[a-z]+ )?\d+[:.] "  # Paragraphs, fortunes and numbered senses.


def prose(share: Path = Path("/usr/share")) -> str:
    """Give the packages' paragraphs, each once, without markup, code, tables or translations."""
    lines = []
    for source in _SOURCES:
        paths = sorted(p for p in share.glob(source) if "translations" not in p.parts)
        for path in paths or [share / source]:  # A missing package must fail, not change the data.
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".dz" else path.read_bytes()
            for part in re.split(_BREAK, re.sub(_MARKUP, "", data.decode(errors="ignore"))):
                words = re.findall(r"[a-z0-9][a-z0-9'-]*[,.;?]?", part.lower())  # Both models ignore case.
                if len(words) > 4 and not re.search(r"[=_|#$]", part):
                    lines.append(" ".join(words))
    return "\n".join(dict.fromkeys(lines))


def corpus() -> str:
    file = os.environ.get("EMBEDDINGS_TEXT")
    return Path(file).read_text() if file else prose()


def _passages(tokens: np.ndarray, edges: np.ndarray, rows: int, queries: int) -> np.ndarray:
    """Give the token ranges of the queries, then of the rows. Word i starts at token `edges[i]`."""
    draw = np.random.default_rng(0)
    # A sum of random keys identifies a range by its tokens, wherever it lies.
    sums = np.append(np.uint64(0), draw.integers(2**64, size=1 << 16, dtype=np.uint64)[tokens].cumsum())

    def distinct(spans: np.ndarray) -> np.ndarray:
        spans = spans[np.diff(edges[spans])[:, 0] <= MAX_TOKENS]
        first = np.unique(np.diff(sums[edges[spans]])[:, 0], return_index=True)[1]
        return spans[np.sort(first)]

    spans = distinct(draw.permutation((len(edges) - 1) // WORDS)[:, None] * WORDS + [0, WORDS])
    if len(spans) < queries + rows:
        start = draw.integers(len(edges) - 12, size=rows * 3 // 2)
        stop = start + draw.integers(6, 13, size=len(start))
        held = np.bincount(spans[:queries, 0] // WORDS, minlength=len(edges)).astype(bool)
        clear = ~(held[start // WORDS] | held[(start + stop) // 2 // WORDS] | held[(stop - 1) // WORDS])
        spans = distinct(np.concatenate([spans, np.stack([start[clear], stop[clear]], 1)]))
    if len(spans) < queries + rows:
        raise ValueError(f"the text gives {len(spans):,} passages, not {queries + rows:,}")
    return edges[spans[: queries + rows]]


def _embed(model: str, rows: int, queries: int) -> Iterator[np.ndarray]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    folder = os.environ.get("EMBEDDINGS_MODELS")
    name = f"{folder}/{model}" if folder else model
    cuda = torch.cuda.is_available()
    device, dtype, batch = ("cuda", torch.half, 16_384) if cuda else ("cpu", torch.float, 64)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It makes a plan for every new shape.
    net = AutoModel.from_pretrained(name, dtype=dtype).to(device)
    tokenizer = AutoTokenizer.from_pretrained(name).backend_tokenizer
    tokenizer.no_padding()  # MiniLM's would pad every word to 128 tokens.
    # WordPiece never looks across a space, so each different word is tokenised once.
    known: dict[str, int] = {}
    text = corpus()
    words = np.array([known.setdefault(word, len(known)) for word in text.split()])
    pieces = [each.ids for each in tokenizer.encode_batch_fast(list(known), add_special_tokens=False)]
    sizes = np.array([len(piece) for piece in pieces])
    edges = np.append(0, sizes[words].cumsum())
    shift = np.repeat(sizes.cumsum()[words] - edges[1:], sizes[words])
    tokens = np.array([token for piece in pieces for token in piece])[shift + np.arange(edges[-1])]
    frame = torch.tensor([tokenizer.encode("query: " if model == E5 else "").ids], device=device)
    stream = torch.from_numpy(tokens).to(device)
    for spans in torch.from_numpy(_passages(tokens, edges, rows, queries)).to(device).split(BLOCK):
        out = torch.empty(len(spans), net.config.hidden_size, device=device)
        lengths = spans[:, 1] - spans[:, 0]
        for length in lengths.unique().tolist():  # Batches of one length need no padding and no mask.
            for some in torch.where(lengths == length)[0].split(batch):
                ends, body = frame.expand(len(some), -1), stream.unfold(0, length, 1)[spans[some, 0]]
                with torch.no_grad():
                    states = net(torch.cat([ends[:, :-1], body, ends[:, -1:]], 1)).last_hidden_state
                out[some] = torch.nn.functional.normalize(states.mean(1, dtype=torch.float))
        yield out.cpu().numpy()


def embeddings(model: str, rows: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Give float32 unit rows and queries. Past about a million, rows overlap each other, but no query."""
    path = CACHE / f"{Path(model).name}-{rows}-{queries}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            for block in _embed(model, rows, queries):
                if not file.tell():
                    shape = (queries + rows, block.shape[1])
                    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.data)
        path.with_suffix(".part").replace(path)
    both = np.load(path, mmap_mode="r")
    return both[queries:], both[:queries]
