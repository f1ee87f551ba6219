// Passes a word from a workgroup's first thread to all of them, which may then branch on it around barriers.

// It is atomic because Apple's compiler may load a plain variable before the barrier that should precede the load.
var<workgroup> broadcast_word: atomic<u32>;

// Every thread must call this. It is also a barrier.
fn broadcast(word: u32, thread: u32) -> u32 {
    if thread == 0u {
        atomicStore(&broadcast_word, word);
    }
    return workgroupUniformLoad(&broadcast_word);
}
