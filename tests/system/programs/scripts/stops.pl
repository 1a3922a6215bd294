# stops.pl LOAD: runs a load for walker-check.
use strict;
use utf8;
use feature "lexical_subs";
use List::Util qw(first);
use Text::Wrap qw(wrap);

package Shop::Cart {
    use overload "+" => sub { $_[0]->total + $_[1] }, fallback => 1;

    sub new {
        my ($class, $depth) = @_;
        return bless [map { Shop::Cart->new($depth - 1) } $depth ? 1 .. 2 : ()], $class;
    }

    sub total {
        my $total = 1;
        $total = $_ + $total for @{$_[0]};
        return $total;
    }

    sub fetch { @{$_[0]} ? $_[0][0]->fetch : die "missing\n" }
    sub DESTROY { @{$_[0]} = () }
    sub TIESCALAR { bless [] }
    sub FETCH { eval { 1 }; return 1 }
}

sub método { my $n = 0; $n += $_ for 1 .. 20; return $n }
sub 比較 { return $_[0] <=> $_[1] }
sub jump { goto &método }

# Every way into and out of a sub, and some of the standard library.
sub ordinary {
    my sub lexical { return jump() + 1 }
    my $cart = Shop::Cart->new(3);
    $cart->total;
    eval { $cart->fetch };
    tie my $tied, "Shop::Cart";
    lexical() + $tied for 1 .. 5;
    my @sorted = sort { 比較($a, $b) } 5, 3, 8, 1, 9, 2, 7;
    first { método() < $_ } @sorted;
    wrap("", "", "a few words to wrap " x 5);
}

# Subs that take over each other's memory, and differ in name, file or lines alone.
sub recycled {
    my $nth = shift;
    my ($name, $file) = (sprintf("f%02d", $nth / 4 % 97), sprintf("file%02d", $nth / 2 % 89));
    my $gap = "\n" x (1 + $nth % 7);
    eval "#line 1 $file\nsub $name {$gap my \$n; \$n++ for 1 .. 50 }\n$name() for 1 .. 50";
    delete $::{$name};
}

c_await_stops();
my $load = \&{$ARGV[0]};
for (my $nth = 0; ; $nth++) {
    $load->($nth);
}
