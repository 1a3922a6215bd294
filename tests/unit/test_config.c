#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "config/config.h"
#include "config/quantity.h"
#include "tests/unit/check.h"

#define LIST(...) ((char *[]){ __VA_ARGS__, NULL })
/* Without the host's own settings file. */
#define FLAGS(...) LIST("smolder", "--config=", __VA_ARGS__)
#define WITH_FILE(text, ...) LIST("smolder", "--config", write_file(text), ##__VA_ARGS__)

static struct config config;
static struct error err;

static char *write_file(const char *text)
{
	CHECK_EQ(chdir(check_tmp_dir()), 0);

	AUTO(file) FILE *file = fopen("s.conf", "w");

	CHECK(file && fputs(text, file) >= 0);
	return "s.conf";
}

/* The error's text, or "" on success. */
static const char *load(char **argv, char **envp)
{
	config_fini(&config);
	return config_load(&config, argv, envp, &err) < 0 ? err.text : "";
}

TEST(config_defaults_depend_on_the_mode)
{
	CHECK_STR(load(LIST("smolder", "--config="), NULL), "");
	CHECK_EQ(config.frequency_hz, 19);
	CHECK_EQ(config.duration_ns, 0);
	CHECK_EQ(config.interval_ns, 10 * NS_PER_SEC);
	CHECK_EQ(config.kinds, PROFILE_KIND_BIT(PROFILE_CPU));
	CHECK_EQ(config.heap_sample_bytes, 512 << 10);
	CHECK_STR(config.state_dir, "/var/lib/smolder");
	CHECK(!config.cache_dir && !config.url && !config.file);

	CHECK_STR(load(FLAGS("--oneshot"), NULL), "");
	CHECK_EQ(config.frequency_hz, 99);
	CHECK_EQ(config.duration_ns, 30 * NS_PER_SEC);

	CHECK_STR(load(FLAGS("--oneshot", "--", "ls", "--help"), NULL), "");
	CHECK_EQ(config.action, CONFIG_RUN);
	CHECK_EQ(config.duration_ns, 0);
}

TEST(config_reads_every_form_of_flag)
{
	char **argv = FLAGS("--oneshot", "--frequency=5", "--pid", "3,4", "--pid=3", "-ox.folded",
			    "--profile", "memory", "--profile=cpu", "--duration", "1m30s", "--",
			    "ls", "-l");

	CHECK_STR(load(argv, NULL), "");
	CHECK_EQ(config.frequency_hz, 5);
	CHECK_EQ(config.pids.len, 2);
	CHECK_EQ(config.kinds, 3);
	CHECK_EQ(config.format, PROFILE_FORMAT_FOLDED);
	CHECK_EQ(config.duration_ns, 90 * NS_PER_SEC);
	CHECK_STR(config.command[1], "-l");
	CHECK_STR(load(FLAGS("--oneshot", "-o", "-"), NULL), "");
	CHECK_STR(config.output, "-");
	CHECK_STR(load(FLAGS("-V"), LIST("SMOLDER_FREQUENCY=bad")), "");
	CHECK_EQ(config.action, CONFIG_SHOW_VERSION);
}

TEST(config_prefers_flags_to_variables_to_the_file)
{
	char **argv = WITH_FILE("frequency=1\ninterval=2s\nstore-age=3s\nprofile=cpu\ncgroup=/a\n"
				"label=a=file\nlabel=b=file\n",
				"--frequency=7", "--label=b=flag", "--pid=9");
	char **envp = LIST("SMOLDER_FREQUENCY=4", "SMOLDER_INTERVAL=5s", "SMOLDER_PROFILE=memory",
			   "SMOLDER_LABEL=c=x,y,d=z", "SMOLDER_STORE_AGE=", "SMOLDER_PORT=tcp://x");

	CHECK_STR(load(argv, envp), "");
	CHECK_EQ(config.frequency_hz, 7);
	CHECK_EQ(config.interval_ns, 5 * NS_PER_SEC);
	CHECK_EQ(config.store_age_ns, 3 * NS_PER_SEC);
	CHECK_EQ(config.kinds, PROFILE_KIND_BIT(PROFILE_MEMORY));
	CHECK_EQ(config.cgroups.len, 0);
	CHECK_STR(labels_get(&config.labels, "a"), "file");
	CHECK_STR(labels_get(&config.labels, "b"), "flag");
	CHECK_STR(labels_get(&config.labels, "c"), "x,y");
	CHECK_STR(labels_get(&config.labels, "d"), "z");
}

TEST(config_reads_files_as_people_write_them)
{
	AUTO(free)
	char *text = xasprintf("\xef\xbb\xbf# %0999d\r\n\r\n[Smolder]\r\n"
			       "Store_Size = 1.5 GiB ; roomy\r\n"
			       "\t  STATE-DIR: \"/srv/a ;b\" # quoted\r\n"
			       "unwinder\xc2\xa0=\xc2\xa0"
			       "FP\rlabel = long=%01500d\n"
			       "url = 'http://u:p@[::1]:80/x'",
			       0, 0);

	CHECK_STR(load(WITH_FILE(text), NULL), "");
	CHECK_EQ(config.store_bytes, 1536 << 20);
	CHECK_STR(config.state_dir, "/srv/a ;b");
	CHECK_EQ(config.unwinder, CONFIG_UNWINDER_FP);
	CHECK_EQ(strlen(labels_get(&config.labels, "long")), 1500);
	CHECK_STR(config.url, "http://u:p@[::1]:80/x");
}

TEST(config_errors_in_a_file_give_the_line)
{
	CHECK_STR(load(WITH_FILE("\r\nintervall = 5s"), NULL),
		  "s.conf:2: unknown setting 'intervall'; did you mean interval?");
	CHECK_CONTAINS(load(WITH_FILE("\n\ninterval = 5"), NULL),
		       "s.conf:3: interval: '5' is not a duration");
	CHECK_CONTAINS(load(WITH_FILE("oneshot\nbad = 1"), NULL),
		       "s.conf:1: this line is not a setting");
	CHECK_CONTAINS(load(WITH_FILE("frequency=1\nfrequency=2"), NULL),
		       "another value on line 1");
	CHECK_CONTAINS(load(WITH_FILE("state-dir = \"/a"), NULL),
		       "s.conf:1: state-dir: the quotes");
	CHECK_CONTAINS(load(WITH_FILE("[server]\nurl=http://a"), NULL), "unknown section [server]");
	CHECK_CONTAINS(load(LIST("smolder", "--config=absent"), NULL), "open absent: No such file");
}

TEST(config_suggests_the_nearest_name)
{
	CHECK_STR(load(FLAGS("--frequnecy=9"), NULL),
		  "unknown flag --frequnecy; did you mean --frequency?");
	CHECK_CONTAINS(load(FLAGS("--freq", "9"), NULL), "did you mean --frequency?");
	CHECK_CONTAINS(load(FLAGS("-oneshot"), NULL), "did you mean --oneshot?");
	CHECK_CONTAINS(load(FLAGS("--profile=mem"), NULL), "did you mean memory?");
	CHECK_STR(load(FLAGS("--zebra"), NULL), "unknown flag --zebra; see smolder --help");
	CHECK_CONTAINS(load(FLAGS("--oneshot"), LIST("SMOLDER_ULR=x")),
		       "did you mean SMOLDER_URL?");
}

TEST(config_refuses_bad_values)
{
	CHECK_STR(load(FLAGS("--frequency=0"), NULL),
		  "--frequency: '0' is out of range; choose from 1 to 10000");
	CHECK_CONTAINS(load(FLAGS("--interval=999ms"), NULL), "choose from 1s to");
	CHECK_CONTAINS(load(FLAGS("--pid=-1"), NULL), "not a process id");
	CHECK_CONTAINS(load(FLAGS("--pid="), NULL), "not a process id");
	CHECK_CONTAINS(load(FLAGS("--url", "--oneshot"), NULL), "--url needs a value");
	CHECK_CONTAINS(load(FLAGS("--url=localhost:4040"), NULL), "does not start with http://");
	CHECK_CONTAINS(load(FLAGS("--url=http://"), NULL), "no valid host");
	CHECK_CONTAINS(load(FLAGS("--url=http://me:secret@a:99999"), NULL), "'http://***@a:99999'");
	CHECK_CONTAINS(load(FLAGS("--label=a"), NULL), "write KEY=VALUE");
	CHECK_CONTAINS(load(FLAGS("--label=a.b=c"), NULL), "cannot name a label");
	CHECK_CONTAINS(load(FLAGS("--label=__name__=c"), NULL), "reserved");
	CHECK_CONTAINS(load(FLAGS("--label=a="), NULL), "has no value");
	CHECK_CONTAINS(load(FLAGS("--label=a=\xff"), NULL), "UTF-8");
	CHECK_CONTAINS(load(FLAGS("ls"), NULL), "unexpected argument 'ls'");
}

TEST(config_allows_as_many_labels_as_a_server_does)
{
	char labels[512] = "service_name=x";

	for (int i = 0; i < 27; i++)
		sprintf(labels + strlen(labels), ",k%d=v", i);
	CHECK_STR(load(FLAGS("--label", labels), NULL), "");
	CHECK_CONTAINS(load(FLAGS("--label", labels, "--label=more=v"), NULL), "at most 27");
}

TEST(config_refuses_settings_that_contradict)
{
	CHECK_CONTAINS(load(FLAGS("--", "ls"), NULL), "add --oneshot");
	CHECK_CONTAINS(load(FLAGS("-o", "x.pb.gz"), NULL), "add --oneshot");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "--interval=5s"), NULL), "is for the daemon");
	CHECK_STR(load(FLAGS("--oneshot"), LIST("SMOLDER_INTERVAL=5s")), "");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "-o-", "--profile=cpu,memory"), NULL),
		       "only one kind");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "-ox.folded", "--format=pprof"), NULL),
		       "names a folded file");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "-ox.txt"), NULL), "names no format");
	CHECK_STR(load(FLAGS("--oneshot", "-ox.txt", "--format=folded"), NULL), "");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "--sample-type=cpu"), NULL),
		       "holds every sample type");
	CHECK_CONTAINS(load(FLAGS("--oneshot", "-ox.folded", "--sample-type=inuse_space"), NULL),
		       "choose from samples, cpu");
}

TEST(config_check_prints_a_file_that_reads_back)
{
	char **argv = LIST("check-config", write_file("\nlabel = 'a=b #c'\nurl=http://u:secret@h"),
			   "--pid=4");
	AUTO(free) char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	CHECK_EQ(config_check(argv, LIST("SMOLDER_INTERVAL=90s"), out, &err), 0);
	fclose(out);
	CHECK_CONTAINS(text, "# s.conf:2\n");
	CHECK_CONTAINS(text, "# SMOLDER_INTERVAL\n");
	CHECK(!strstr(text, "u:secret"));
	CHECK_STR(load(WITH_FILE(text), NULL), "");
	CHECK_STR(labels_get(&config.labels, "a"), "b #c");
	CHECK_EQ(config.interval_ns, 90 * NS_PER_SEC);
	CHECK_EQ(config.pids.items[0], 4);
}

TEST(quantity_is_exact_and_does_not_guess)
{
	static const char *const bad_sizes[] = {
		"", "1.000", "1,5M", "-1", "1e3", "M", "1 2", "1s"
	};
	uint64_t value;

	CHECK(quantity_parse(QUANTITY_DURATION, "1h 0.1 S", &value) &&
	      value == 3600100 * NS_PER_MS);
	CHECK(quantity_parse(QUANTITY_SIZE, "2kb", &value) && value == 2000);
	CHECK(quantity_parse(QUANTITY_SIZE, "16777216T", &value) && value == UINT64_MAX);
	CHECK(!quantity_parse(QUANTITY_DURATION, "1m30", &value));
	for (size_t i = 0; i < ARRAY_SIZE(bad_sizes); i++)
		CHECK(!quantity_parse(QUANTITY_SIZE, bad_sizes[i], &value));
}

/* `make settings-page` runs this with UPDATE_DOCS set. */
TEST(settings_page_matches_the_table)
{
	AUTO(bytes) struct bytes page = { 0 };
	AUTO(free) char *wanted = NULL;
	size_t len;

	CHECK_EQ(file_read(AT_FDCWD, "docs/reference/settings.md", 1 << 20, &page, &err), 0);

	const char *text = (const char *)page.items, *marker = strstr(text, "-->\n");
	FILE *out = getenv("UPDATE_DOCS") ? fopen("docs/reference/settings.md", "w") :
					    open_memstream(&wanted, &len);

	CHECK(marker && out);
	fprintf(out, "%.*s-->\n", (int)(marker - text), text);
	config_print_reference(out);
	CHECK_EQ(fclose(out), 0);
	if (wanted && strcmp(wanted, text) != 0)
		check_fail(__FILE__, __LINE__,
			   "docs/reference/settings.md is stale; run make settings-page");
}
