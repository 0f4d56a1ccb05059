// Four workers, then a child process and a timer.
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

if (isMainThread) {
  const start = (factor) => new Promise((done) => new Worker(__filename, { workerData: factor }).on("message", done));
  Promise.all([1, 2, 3, 4].map(start)).then((sums) => {
    console.log(sums, require("child_process").execSync("echo child").toString());
    setTimeout(() => console.log("timer"), 200);
  });
} else {
  let sum = 0;
  for (let i = 0; i < 1e7; i++) sum = (sum + i * workerData) % 1000003;
  parentPort.postMessage(sum);
}
