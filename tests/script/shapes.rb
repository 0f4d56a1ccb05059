# Every way that control passes between Ruby's methods. See shapes.py.
TURNS = ARGV[0].to_i

def work
  i = 0
  i += 1 while i < TURNS
end

def recurse(depth = 300, step = 1)
  depth == 0 ? work : recurse(depth - step)
end

def fall(depth)
  raise KeyError if depth == 0
  fall(depth - 1)
end

def rescuing
  [4].sort_by { |depth| fall(depth) }
rescue KeyError
  work
end

def catching
  3.times { rescuing }
  work
end

def early
  [1, 2, 3].each do |item|
    work
    return if item == 2
  end
end

def pause
  Fiber.yield
  work
end

def produce
  pause
  pause
  work
end

def consume
  fiber = Fiber.new { produce }
  3.times { fiber.resume }
  work
end

def in_thread
  work
end

def start_thread
  Thread.new { in_thread }.join
end

def compile_again
  50.times do |i|
    eval "def made_#{i % 2}; end; made_#{i % 2}"
    GC.start if i % 10 == 0
  end
end

def main
  recurse
  catching
  early
  consume
  start_thread
  compile_again
end

if ARGV[1]
  calls = Hash.new(0)
  lines = {}
  trace = TracePoint.new(:call, :line) do |event|
    next if event.path != __FILE__ || event.lineno > 75
    event.event == :call ? calls[event.method_id] += 1 : lines[event.lineno] = true
  end
  trace.enable
  main
  trace.disable
  puts %({"calls": {#{calls.map { |name, count| %("#{name}": #{count}) }.join(",")}}, "lines": #{lines.keys}})
else
  main
end
