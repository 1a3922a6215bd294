// An Express service. It prints its port.
const app = require("express")();

function totals(count) {
    const sums = {};
    for (let i = 0; i < count; i++) {
        const name = `item-${i * 7919 % 13}`;
        sums[name] = (sums[name] || 0) + i;
    }
    return Object.entries(sums).sort((a, b) => a[1] - b[1]);
}

app.get("/cart", (request, response) => response.json(totals(request.query.items)));
const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.on("SIGTERM", () => process.exit());
