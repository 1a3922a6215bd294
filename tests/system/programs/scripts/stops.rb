# stops.rb LOAD: runs a load for walker-check.
require "set"

module Shop
  module Sorts
    def sorted(items) = items.sort { |a, b| a <=> b }
  end

  module Logs
    def total = super + 0
  end

  class Cart
    include Sorts
    prepend Logs
    @made = 0

    def self.make(depth) = new(depth)

    def initialize(depth)
      @parts = Array.new(depth.zero? ? 0 : 2) { Cart.make(depth - 1) }
    end

    def total
      @parts.sum do |part|
        [part].each { |it| it.to_s =~ /Cart/ }
        part.total
      end + 1
    end

    def fetch(key)
      raise KeyError if @parts.empty?
      @parts[0].fetch(key)
    ensure
      key.to_s
    end

    def method_missing(name) = name.to_s.reverse
    define_method(:defined) { 10.times.map { |n| n * 2 } }
    alias count total
  end
end

# It is long enough to need each part of the table of lines.
eval "def long(n)\n#{"  n = (n + 1).abs\n" * 300}end", binding, "long", 1

# Every way into and out of a frame, and some of the standard library.
def ordinary(nth)
  cart = Shop::Cart.make(3)
  cart.count
  begin
    cart.fetch(:missing)
  rescue KeyError
    cart.defined
  end
  cart.sorted([5, 3, 8, 1, 9, 2, 7])
  cart.missing
  Set.new(1..9).map(&:to_s)
  Fiber.new { 3.times { Fiber.yield long(nth) } }.then { |fiber| 4.times { fiber.resume } }
end

# Methods that take over each other's memory, and differ in class, name, file or lines alone.
def recycled(nth)
  name, file, gap = "f#{nth / 4 % 97}", "file#{nth / 2 % 89}", "\n" * (1 + nth % 7)
  eval "class C#{nth % 13}\n def #{name}#{gap} 20.times { |i| i + 1 }\n end\nend\n" \
       "50.times { C#{nth % 13}.new.#{name} }", TOPLEVEL_BINDING, file
  Object.send(:remove_const, "C#{nth % 13}")
  GC.start(full_mark: false) if nth % 50 == 49
  GC.compact if nth % 300 == 149
end

c_await_stops
(0..).each { |nth| send(ARGV[0], nth) }
