# work.pl MS SCENE...: burns CPU in stacks that it reports itself.
# While a thread is in a scene, it has the scene's name. For each, a line of JSON gives the stack.
use strict;
use threads;

my $MS = shift;
$| = 1;

# The caller is about to work on the next line.
sub report {
    my ($scene, @stack) = @_;
    my (undef, $file, $line) = caller(0);
    $line++;
    for (my $nth = 1; my @call = caller($nth); $nth++) {
        next if $call[3] eq "(eval)" && !defined $call[6];
        unshift @stack, qq(["$call[3]", "$file", $line]);
        ($file, $line) = @call[1, 2];
    }
    unshift @stack, qq{["(main)", "$file", $line]} unless threads->tid;
    print qq(["$scene", [), join(", ", @stack), "]]\n";
    return $scene;
}

sub spin {
    my $end = c_cpu_ms() + $MS;
    c_name_thread(report(shift));
    while (c_cpu_ms() < $end) { for (my $i = 0; $i < 100000; $i++) { } }
    c_name_thread("between");
}

sub Shop::Cart::total { spin("plain") }
sub plain { Shop::Cart->total }
sub compare { c_call(sub { eval { 1 }; c_call(sub { spin("callback") }) }); 0 }

sub callback {
    my @sorted = sort { compare() } 1, 2;
}

sub native {
    c_name_thread(report("native"));
    c_spin($MS);
    c_name_thread("between");
}

sub evaluated { eval 'eval { spin("evaluated") }' }
sub thread { threads->create(sub { spin("thread") })->join }
sub forked { fork ? wait : (spin("forked"), exit) }
sub descend { $_[0] ? descend($_[0] - 1, $_[1]) : spin($_[1]) }
sub deep { descend(80, "deep") }
sub too_deep { descend(600, "too_deep") }

sub allocate {
    c_name_thread(report("allocate"));
    c_allocate_and_sleep($MS);
    c_name_thread("between");
}

# A process's first samples are native.
for (1 .. 5) {
    c_spin(6);
    select undef, undef, undef, 0.03;
}
main->can($_)->() for @ARGV;
