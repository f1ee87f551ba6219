// The diversity rule: going outwards through the beam, a node is kept unless one already kept is nearer to
// it than the beam's owner is. A node whose distance from a kept one has a key of at most the kernel's
// COINCIDENT_KEY is the same point, and is dropped too.

// Flags on a beam entry, whose order no longer matters.
const IS_PIN = 0x80000000u;
const IS_KEPT = 0x40000000u;

var<workgroup> kept: array<u32, BASE_WIDTH>;
var<workgroup> open: array<u32, CAPACITY>;  // the places still in play, in any order
var<workgroup> open_count: atomic<u32>;
var<workgroup> first_open: atomic<u32>;  // place << 1 | is a pin

fn node_at(place: u32) -> u32 {
    return (beam[place % CAPACITY].y & NODE_BITS) >> 1u;
}

fn keep_open(place: u32) {
    open[atomicAdd(&open_count, 1u) % CAPACITY] = place;
    atomicMin(&first_open, (place << 1u) | (beam[place].y >> 31u));
}

fn empty_open() {
    if thread == 0u {
        atomicStore(&open_count, 0u);
        atomicStore(&first_open, NONE);
    }
}

// `kept` starts with `pins` links, which stay whatever the rule says. Gives its final length: at most `width`,
// and `least` if there are that many. Past `params.rounds`, which only huge vectors reach, the nearest are kept.
fn prune(pins: u32, width: u32, least: u32) -> u32 {
    empty_open();
    workgroupBarrier();
    for (var place = thread; place < CAPACITY; place += THREADS) {
        if beam[place].y != NONE {
            for (var pin = 0u; pin < pins; pin++) {
                beam[place].y |= select(0u, IS_PIN, (kept[pin] & NODE_BITS) == node_at(place));
            }
            keep_open(place);
        }
    }

    var count = pins;
    var rounds = 0u;
    loop {
        let first = workgroupUniformLoad(&first_open);
        let total = workgroupUniformLoad(&open_count);
        if first == NONE || count >= width || rounds >= params.rounds {
            break;
        }
        let pick = first >> 1u;
        set_query(node_at(pick));
        empty_open();
        if (first & 1u) == 0u {
            if thread == 0u {
                kept[count] = node_at(pick);
            }
            count++;
        }
        // Survivors overwrite the part of `open` that has been read.
        for (var start = 0u; start < total; start += FAN) {
            let slots = min(total - start, FAN);
            for (var slot = thread / TEAM; slot < slots; slot += THREADS / TEAM) {
                measure(slot, node_at(open[(start + slot) % CAPACITY]));
            }
            let place = open[(start + thread) % CAPACITY] % CAPACITY;
            workgroupBarrier();
            if thread < slots {
                let apart = measured(thread);
                if place == pick {
                    beam[place].y |= IS_KEPT;
                } else if apart >= beam[place].x && apart > COINCIDENT_KEY {
                    keep_open(place);
                }
            }
            workgroupBarrier();
            rounds++;
        }
    }

    // Fill a short list with the nearest of the rest. Otherwise one node that is near to all the others would
    // leave every list with one link.
    if thread == 0u {
        let wanted = select(min(least, width), width, rounds >= params.rounds);
        for (var place = 0u; count < wanted && place < CAPACITY && beam[place].y != NONE; place++) {
            if (beam[place].y & (IS_PIN | IS_KEPT)) == 0u {
                kept[count] = node_at(place);
                count++;
            }
        }
    }
    return broadcast(count, thread);
}

