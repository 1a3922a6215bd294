// A method that runs a regular expression, and a function that runs WebAssembly.

// A module with one function, "spin", which counts its argument down to zero.
const spin = new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.of(
    0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 127, 0, 3, 2, 1, 0, 7, 8, 1, 4, 115, 112, 105, 110,
    0, 0, 10, 16, 1, 14, 0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11))).exports.spin;

class Cart {
    größe(text) {
        return /(a|b)*c/.test(text);
    }
}

Cart.total = function () {
    spin(10000000);
};

while (process.cpuUsage().user < 600000) {
    new Cart().größe("ab".repeat(600));
    Cart.total();
}
