// Each benchmark's name ends in the number of turns that it times.
use criterion::{criterion_group, criterion_main, BatchSize, Criterion};
use loops::turns;

fn all(c: &mut Criterion) {
    c.bench_function("plain (a+b) 100", |b| {
        turns(100000);
        b.iter(|| turns(100))
    });
    let mut group = c.benchmark_group("group");
    group.bench_function("batched 2000", |b| {
        b.iter_batched(|| turns(5000), |_| turns(2000), BatchSize::PerIteration)
    });
    group.bench_function("clock 30000", |b| {
        let start = std::time::Instant::now();
        b.iter(|| {
            let _ = start.elapsed();
            turns(30000)
        })
    });
    group.bench_function("custom 400", |b| {
        b.iter_custom(|count| {
            turns(100000);
            let start = std::time::Instant::now();
            turns(400 * count);
            let elapsed = start.elapsed();
            turns(100000);
            elapsed
        })
    });
    group.finish();
}

criterion_group!(benches, all);
criterion_main!(benches);
