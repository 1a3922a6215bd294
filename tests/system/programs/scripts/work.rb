# work.rb MS SCENE...: burns CPU in stacks that it reports itself.
# While a thread is in a scene, it has the scene's name. For each, a line of JSON gives the stack.
MS = Integer(ARGV.shift)
$stdout.sync = true

# The caller is about to work on the next line.
def report(scene)
  stack = caller_locations.each_with_index.map do |at, nth|
    [at.label, at.path, at.lineno + (nth.zero? ? 1 : 0)]
  end
  puts [scene, stack.reverse].inspect
  scene
end

def spin(scene)
  finish, i = c_cpu_ms + MS, 0
  c_name_thread(report(scene))
  while c_cpu_ms < finish do i = 0; i += 1 while i < 200_000 end
  c_name_thread("between")
end

module Shop
  class Cart
    def self.checkout = new.total

    def total
      [1].map { spin("plain") }
    end
  end
end

def plain = Shop::Cart.checkout

def callback
  [1].map do
    c_call { spin("callback") }
  end
end

def native(scene = "native")
  c_name_thread(report(scene))
  c_spin(MS)
  c_name_thread("between")
end

def thread = Thread.new { spin("thread") }.join
def fiber = Fiber.new { spin("fiber") }.resume
def forked = Process.wait(fork { spin("forked") })
def descend(depth, scene) = depth.zero? ? spin(scene) : descend(depth - 1, scene)
def deep = descend(80, "deep")
def too_deep = descend(600, "too_deep")

def collect
  bystander = Thread.new { native("bystander") }
  sleep 0.02
  finish = c_cpu_ms + MS
  c_name_thread("collect")
  GC.start while c_cpu_ms < finish
  c_name_thread("between")
  bystander.join
end

def allocate
  c_name_thread(report("allocate"))
  c_allocate_and_sleep(MS)
  c_name_thread("between")
end

# A process's first samples are native.
5.times { c_spin(6); sleep 0.03 }
ARGV.each { |scene| send(scene) }
