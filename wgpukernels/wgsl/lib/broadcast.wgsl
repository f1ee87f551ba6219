// Passes a word from a workgroup's first thread to all of them, which may then branch on it around barriers.

// Apple's compiler may read a plain variable too early, before its barrier. An atomic needs no rewriting to be safe.
var<workgroup> broadcast_word: atomic<u32>;

// Every thread must call this. It is also a barrier.
fn broadcast(word: u32, thread: u32) -> u32 {
    if thread == 0u {
        atomicStore(&broadcast_word, word);
    }
    return workgroupUniformLoad(&broadcast_word);
}
