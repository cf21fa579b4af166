//! What the engine asks of the processor beyond plain Rust, with a plain form of each for other
//! processors. All of the crate's `unsafe` is here.
//!
//! With many subscriptions, matching mostly waits for cache misses. Asking for a whole list of
//! places before using the first lets those waits overlap.

/// Runs `work` compiled for AVX2 and the bit instructions of its time, if this processor has them.
/// That reaches only the code which is inlined into it.
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn with_widest_vectors<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn widely<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") & has!("bmi1") & has!("bmi2") & has!("popcnt") {
            // SAFETY: the processor has all that `widely` is compiled for.
            return unsafe { widely(work) };
        }
    }
    work()
}

/// Whether a JSON string cannot hold this byte as it is.
#[inline(always)]
pub(crate) fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < b' ')
}

/// How many bytes come before the first that [is special](is_special).
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
pub(crate) fn plain_bytes(window: &[u8; 16]) -> usize {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 has SSE2, and the load reads just the 16 bytes of `window`.
    let special = unsafe {
        let bytes = _mm_loadu_si128(window.as_ptr().cast());
        let quotes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'"' as i8));
        let escapes = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8));
        let controls = _mm_cmpeq_epi8(bytes, _mm_min_epu8(bytes, _mm_set1_epi8(0x1F)));
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, escapes), controls))
    };
    (special | 1 << 16).trailing_zeros() as usize
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use plain_bytes_by_words as plain_bytes;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
pub(crate) fn plain_bytes_by_words(window: &[u8; 16]) -> usize {
    const ONES: u128 = u128::MAX / 255;
    let bytes = u128::from_le_bytes(*window);
    let below = |bytes: u128, limit: u8| bytes.wrapping_sub(ONES * u128::from(limit)) & !bytes;
    let equal = |byte: u8| below(bytes ^ (ONES * u128::from(byte)), 1);
    let special = (equal(b'"') | equal(b'\\') | below(bytes, b' ')) & (ONES << 7);
    special.trailing_zeros() as usize / 8
}

/// Starts loading the cache lines of `thing`. It has no other effect.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(thing: &T) {
    let (start, size) = (std::ptr::from_ref(thing).cast::<i8>(), size_of_val(thing));
    let mut offset = 0;
    while offset + 1 < size {
        line(start.wrapping_add(offset));
        offset += 64;
    }
    if size > align_of_val(thing) {
        line(start.wrapping_add(size - 1));
    }
}

/// Starts loading the place that a push onto `list` will write, if there is room for one.
#[inline(always)]
pub(crate) fn prefetch_after<T>(list: &[T]) {
    let end = list.as_ptr_range().end.cast::<i8>();
    line(end);
    line(end.wrapping_add(size_of::<T>() - 1));
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing and cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn line(_: *const i8) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_alike_at_every_place() {
        for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..16).map(move |at| (byte, at))) {
            let mut window = *b"a \xff!#[]\x80~0123456";
            window[at] = byte;
            let expected = if is_special(byte) { at } else { 16 };
            assert_eq!(plain_bytes(&window), expected);
            assert_eq!(plain_bytes_by_words(&window), expected);
        }
    }
}
