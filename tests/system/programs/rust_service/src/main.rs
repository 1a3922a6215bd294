//! service CHURN: after a byte of input, serves 400 requests. Each leaks 256 KiB, and makes CHURN
//! allocations that it frees. Then it says "done", and waits for input again.
use std::{hint::black_box, io::Read, thread::sleep, time::Duration};

#[cfg(feature = "jemalloc")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[inline(never)]
#[no_mangle]
fn cache_reply() {
    std::mem::forget(black_box(vec![1u8; 256 << 10]));
}

#[inline(never)]
#[no_mangle]
fn parse_request(churn: usize) {
    for _ in 0..churn {
        drop(black_box(Vec::<u8>::with_capacity(300)));
    }
}

fn main() {
    let churn = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("ready");
    std::io::stdin().read_exact(&mut [0]).unwrap();
    for _ in 0..400 {
        parse_request(churn);
        cache_reply();
        sleep(Duration::from_millis(2));
    }
    println!("done");
    let _ = std::io::stdin().read(&mut [0]);
}
