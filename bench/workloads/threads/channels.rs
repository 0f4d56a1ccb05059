// Workers count the steps of Collatz sequences, and send them through a bounded channel.
use std::{collections::HashMap, sync::mpsc, thread};

fn steps(mut n: u64) -> u32 {
    let mut count = 0;
    while n != 1 {
        n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
        count += 1;
    }
    count
}

fn main() {
    let (sender, receiver) = mpsc::sync_channel(64);
    for worker in 0..4 {
        let sender = sender.clone();
        thread::spawn(move || {
            for batch in (worker..20_000).step_by(4) {
                sender.send((1..=50).map(|i| steps(batch * 50 + i)).max().unwrap()).unwrap();
            }
        });
    }
    drop(sender);
    let mut seen = HashMap::new();
    for longest in receiver {
        *seen.entry(longest).or_insert(0) += 1;
    }
    println!("{}", seen.len());
}
