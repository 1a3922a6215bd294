# manual.pl: makes manual pages, as pod2man does, until SIGTERM. Then prints how often a timer found
# each sub running.
use strict;
use Pod::Man;
use Time::HiRes qw(setitimer ITIMER_PROF);

my (%samples, $is_over);
$| = 1;
$SIG{TERM} = sub { $is_over = 1 };
$SIG{PROF} = sub {
    my $nth = 1;
    $nth++ while (caller $nth)[3] eq "(eval)";
    $samples{(caller $nth)[3]}++;
};
print "ready\n";
setitimer(ITIMER_PROF, 0.001, 0.001);
until ($is_over) {
    my $parser = Pod::Man->new;
    $parser->output_string(\my $page);
    $parser->parse_file($INC{"Pod/Man.pm"});
}
setitimer(ITIMER_PROF, 0);
print "$_ $samples{$_}\n" for keys %samples;
