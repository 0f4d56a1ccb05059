/// Exactly two instructions for each turn.
#[inline(always)]
pub fn turns(count: u64) {
    unsafe { std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) count => _) }
}
