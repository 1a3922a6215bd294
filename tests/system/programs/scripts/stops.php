<?php
// stops.php LOAD: runs a load for walker-check.
namespace Shop;

function numbers($depth) {
    if ($depth) {
        yield from numbers($depth - 1);
    }
    for ($i = 0; $i < 5; $i++) {
        yield array_sum(array_map(fn($number) => $number + 1, range(0, 5)));
    }
}

trait Sorts {
    public static function sorted($items) {
        usort($items, function ($a, $b) { return $a <=> $b; });
        return $items;
    }
}

class Cart implements \ArrayAccess {
    use Sorts;
    private $parts = [];

    public function __construct($depth) {
        for ($i = 0; $depth && $i < 2; $i++) {
            $this->parts[] = new Cart($depth - 1);
        }
    }
    public function __call($name, $arguments) { return $this->total(); }
    public function __destruct() { $this->parts = []; }
    public function total() {
        $total = 1;
        foreach ($this->parts as $part) {
            $total += $part->total();
        }
        return $total;
    }
    public function offsetExists($key): bool { return true; }
    #[\ReturnTypeWillChange]
    public function offsetGet($key) {
        if (!$this->parts) {
            throw new \OutOfRangeException();
        }
        return $this->parts[0][$key];
    }
    public function offsetSet($key, $value): void {}
    public function offsetUnset($key): void {}
}

// Every way into and out of a frame.
function ordinary($nth) {
    foreach (numbers(4) as $number) {
    }
    $cart = new Cart(4);
    $cart->missing();
    try {
        $cart["missing"];
    } catch (\OutOfRangeException $error) {
    }
    Cart::sorted([5, 3, 8, 1, 9, 2, 7]);
    array_map("strrev", ["one", "two", "three"]);
    (new class { public function run() { return new \stdClass(); } })->run();
}

// Code that takes over the memory of the last, and differs from it in name or lines alone.
function recycled($nth) {
    $gap = str_repeat("\n", $nth % 7);
    eval("$gap for (\$i = 0; \$i < 30; \$i++) { \\Shop\\Cart::sorted([3, 1, 2]); }");
    $cart = new Cart(1);
    for ($i = 0; $i < 30; $i++) {
        $cart->{"f" . ($nth + $i) % 97}();
    }
}

c_await_stops();
for ($nth = 0; ; $nth++) {
    ("Shop\\" . $argv[1])($nth);
}
