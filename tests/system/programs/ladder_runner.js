// Usage: ladder_runner.js LADDER SECONDS steady|churn|worker
const fs = require("fs"), vm = require("vm"), threads = require("worker_threads");
const [path, seconds, mode] = process.argv.slice(2);
const source = fs.readFileSync(path, "utf8");

function load(round) {
    // The comment keeps V8 from using the code that it has for an earlier copy.
    return vm.runInThisContext(`{${source}} // ${round}`, { filename: path });
}

function work() {
    const start = process.cpuUsage();
    let climb = load(0);
    for (let round = 1; process.cpuUsage(start).user < seconds * 1e6; round++) {
        climb(round, 100000);
        if (mode == "churn") {
            climb = load(round);
            gc();
        }
    }
}

if (mode == "worker")
    new threads.Worker(__filename, { argv: [path, seconds, "steady"] });
else
    work();
