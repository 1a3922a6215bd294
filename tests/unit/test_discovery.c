#include "discovery/facts.h"
#include "discovery/json_stream.h"
#include "discovery/pods.h"
#include "discovery/rules.h"
#include "tests/unit/check.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OUTER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define UID "1b4e28ba-2fa1-11d2-883f-b9a761bde3fb"
#define U_ID "1b4e28ba_2fa1_11d2_883f_b9a761bde3fb"
#define HASH "9a3b5c7d9a3b5c7d9a3b5c7d9a3b5c7d"
#define POD_SLICE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" U_ID ".slice"

static struct error err;

TEST(place_knows_each_runtime_and_driver)
{
	static const struct {
		const char *path, *container, *pod, *unit, *service;
	} cases[] = {
		{ "/kubepods/burstable/pod" UID "/" ID, ID, UID },
		{ "/kubepods/pod" UID "/crio-" ID, ID, UID },
		{ "/kubepods/pod" HASH "/" ID, ID, HASH },
		{ POD_SLICE "/cri-containerd-" ID ".scope", ID, UID },
		{ POD_SLICE "/crio-" ID ".scope/container", ID, UID },
		{ POD_SLICE "/crio-conmon-" ID ".scope", "", UID, "crio-conmon.scope" },
		{ "/system.slice/containerd.service/kubepods-pod" U_ID ".slice:cri-containerd:" ID,
		  ID, UID },
		{ "/../../kubepods-besteffort-pod" U_ID ".slice/docker-" ID ".scope", ID, UID },
		{ "/../cri-containerd-" ID ".scope", ID },
		{ "/docker/" OUTER "/kubepods/pod" UID "/" ID, ID, UID },
		{ "/docker/" ID, ID },
		{ "/system.slice/docker-" ID ".scope/system.slice/nginx.service", ID,
		  .unit = "nginx.service", "nginx" },
		{ "/libpod_parent/libpod-" ID, ID },
		{ "/machine.slice/libpod-conmon-" ID ".scope", .unit = "libpod-conmon.scope" },
		{ "/system.slice/nginx.service", .unit = "nginx.service", "nginx" },
		{ "/../nginx.service (deleted)", .unit = "nginx.service", "nginx" },
		{ "/system.slice/a.service/b.service", .unit = "b.service", "b" },
		{ "/system.slice/postgresql@15-main.service", .unit = "postgresql@15-main.service",
		  "postgresql" },
		{ "/system.slice/sshd@7-10.0.0.1:22-10.0.0.2:5.service", .unit = "sshd@.service",
		  "sshd" },
		{ "/systemd-coredump@3-4321-0.service", .unit = "systemd-coredump@.service",
		  "systemd-coredump" },
		{ "/system.slice/run-u12.service", .unit = "run.service" },
		{ "/user.slice/user-1000.slice/session-c12.scope", .unit = "session.scope" },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/b.service",
		  .unit = "b.service", "b" },
		{ "/nomad/tripod" UID "/" ID "0" },
		{ "/" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct place place = place_of_path(cases[i].path);
		AUTO(free) char *unit = place_stable_unit(&place);
		AUTO(free) char *service = place_service(&place);

		CHECK_STR(place.container_id, cases[i].container ?: "");
		CHECK_STR(place.pod_uid, cases[i].pod ?: "");
		CHECK_STR(unit, cases[i].unit ?: "");
		CHECK_STR(service ?: "", cases[i].service ?: "");
	}
}

TEST(place_takes_the_hierarchy_that_says_most)
{
	char hybrid[] = "8:pids:/\n4:memory:/docker/" ID "\n0::/system.slice/containerd.service\n";
	char odd[] = "nonsense\n\n1:name=systemd:/a:b.service\n0::/\n";

	CHECK_STR(place_best_path(hybrid), "/docker/" ID);
	CHECK_STR(place_best_path(odd), "/a:b.service");
}

TEST(program_takes_its_name_and_version_from_opentelemetrys_variables)
{
	const char both[] =
		"A=b\0OTEL_RESOURCE_ATTRIBUTES=x, service.name=no,service.version = 1%2C2\0"
		"OTEL_SERVICE_NAME=cart\0";
	const char attributes[] = "OTEL_SERVICE_NAME=\0OTEL_RESOURCE_ATTRIBUTES=service.name=till";
	struct program program = {};

	program_read_environment(&program, both, sizeof(both) - 1);
	CHECK_STR(program.service, "cart");
	CHECK_STR(program.version, "1,2");
	program_fini(&program);
	program_read_environment(&program, attributes, sizeof(attributes) - 1);
	CHECK_STR(program.service, "till");
	program_fini(&program);
}

static void collect(void *pieces, const char *text, size_t len)
{
	vec_push((struct strings *)pieces, xstrndup(text, len));
}

TEST(json_stream_cuts_the_same_objects_however_the_text_is_split)
{
	const char text[] =
		"{\"metadata\":{\"a\":\"{\"},\"items\":[{\"b\":\"\\\"}\\\\\"},{\"c\":[{}]}]}";

	for (int round = 0; round < 100; round++) {
		AUTO(strings) struct strings pieces = {};
		AUTO(json_stream) struct json_stream stream = { 2, collect, &pieces };

		for (size_t at = 0, len; at < strlen(text); at += len) {
			len = 1 + check_random() % (strlen(text) - at);
			CHECK(json_stream_feed(&stream, text + at, len));
		}
		vec_push(&stream.frame, '\0');
		CHECK_STR((char *)stream.frame.items,
			  "{\"metadata\":{\"a\":\"{\"},\"items\":[null,null]}");
		CHECK_EQ(pieces.len, 2);
		CHECK_STR(pieces.items[0], "{\"b\":\"\\\"}\\\\\"}");
		CHECK_STR(pieces.items[1], "{\"c\":[{}]}");
	}
}

TEST(json_stream_refuses_an_object_without_end)
{
	AUTO(json_stream) struct json_stream stream = { 0 };
	AUTO(free) char *text = xcalloc(JSON_STREAM_MAX_BYTES + 1, 1);

	*text = '{';
	CHECK(!json_stream_feed(&stream, text, JSON_STREAM_MAX_BYTES + 1));
}

/* @metadata has more members, in JSON with ' for ". */
static struct pod *make_pod(const char *name, const char *metadata, const char *image)
{
	AUTO(free)
	char *text = xasprintf(
		"{'metadata':{'uid':'" UID "','name':'%s','namespace':'shop'%s},"
		"'spec':{'containers':[{'name':'app','image':'%s'}]},"
		"'status':{'containerStatuses':[{'name':'app','containerID':'cri-o://" ID "'}]}}",
		name, metadata, image);

	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';

	AUTO(json) json_t *object = json_loads(text, 0, NULL);

	CHECK(object);
	return pod_parse(object);
}

#define OWNER(kind, name) \
	",'ownerReferences':[{'controller':true,'kind':'" kind "','name':'" name "'}]"

TEST(pod_is_of_the_workload_that_people_deployed)
{
	static const char *const cases[][3] = {
		{ "web-5d4f-x",
		  OWNER("ReplicaSet", "web-5d4f") ",'labels':{'pod-template-hash':'5d4f'}", "web" },
		{ "web-v2-x", OWNER("ReplicaSet", "web-v2"), "web-v2" },
		{ "backup-29012345-x", OWNER("Job", "backup-29012345"), "backup" },
		{ "migrate-42-x", OWNER("Job", "migrate-42"), "migrate-42" },
		{ "migrate-x7k2p-x", OWNER("Job", "migrate-x7k2p"), "migrate" },
		{ "load-users-x", OWNER("Job", "load-users"), "load-users" },
		{ "mailx7k2p-x",
		  OWNER("Job", "mailx7k2p") ",'labels':{'scaledjob.keda.sh/name':'mail'}", "mail" },
		{ "etl-q9z4w-load-123", OWNER("Workflow", "etl-q9z4w"), "etl" },
		{ "etl-1798725300-load-123", OWNER("Workflow", "etl-1798725300"), "etl" },
		{ "api-45-x",
		  OWNER("ReplicationController", "api-45") ",'labels':{'deploymentconfig':'api'}",
		  "api" },
		{ "api-45-deploy", ",'annotations':{'openshift.io/deployment-config.name':'api'}",
		  "api" },
		{ "x-exec-1", OWNER("Pod", "x-driver") ",'labels':{'spark-app-name':'pi'}", "pi" },
		{ "my-pi-0123456789abcdef-exec-1",
		  OWNER("Pod",
			"my-pi-fedcba9876543210-driver") ",'labels':{'spark-role':'executor'}",
		  "my-pi" },
		{ "db-https-0", OWNER("StatefulSet", "db-https"), "db-https" },
		{ "db-0", OWNER("StatefulSet", "db"), "db" },
		{ "etcd-node-1", OWNER("Node", "node-1"), "etcd" },
		{ "runner-x7k2p", ",'generateName':'runner-'", "runner" },
		{ "alone", "", "alone" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(pod) struct pod *pod = make_pod(cases[i][0], cases[i][1], "app");

		CHECK_STR(pod->workload, cases[i][2]);
	}
}

TEST(pods_outlast_their_deletion_by_two_windows)
{
	struct pods pods = {};

	CHECK(pods_put(
		&pods,
		make_pod("a", ",'annotations':{'kubernetes.io/config.mirror':'" HASH "'}", "app")));
	CHECK(pods_put(&pods, make_pod("b", "", "app")));
	pods_begin_list(&pods);
	CHECK(!pods_put(&pods, make_pod("b", "", "app")));
	pods_end_list(&pods);
	for (int i = 0; i < 3; i++) {
		CHECK_STR(pods_find(&pods, HASH, "")->name, "a");
		pods_sweep(&pods);
	}
	CHECK(!pods_find(&pods, HASH, ""));
	CHECK_STR(pods_find(&pods, "", ID)->name, "b");
	pods_fini(&pods);
}

static void check_key(const struct subject *subject, const char *key, const char *expected)
{
	AUTO(free) char *value = subject_get(subject, key);

	CHECK_STR(value ?: "", expected);
}

TEST(subject_has_the_best_name_that_is_known)
{
	AUTO(pod) struct pod *plain = make_pod("db-0", OWNER("StatefulSet", "db"), "app");
	AUTO(pod)
	struct pod *named =
		make_pod("db-0", ",'annotations':{'pyroscope.io/service_name':'said'}", "app");
	struct place place = place_of_path("/system.slice/nginx.service");
	struct program program = { .service = "otel" };
	struct subject subject = { .place = &place,
				   .pod = named,
				   .program = &program,
				   .comm = "comm",
				   .exe_path = "/bin/exe" };

	check_key(&subject, "service_name", "said");
	subject.pod = plain;
	check_key(&subject, "service_name", "otel");
	program.service = NULL;
	check_key(&subject, "service_name", "db");
	labels_set(&plain->labels, "app.kubernetes.io/name", "postgres");
	check_key(&subject, "service_name", "postgres");
	labels_set(&plain->labels, "app.kubernetes.io/instance", "orders-db");
	check_key(&subject, "service_name", "orders-db");
	check_key(&subject, "workload", "db");
	program.service = "otel";
	check_key(&subject, "service_name", "otel");
	program.service = NULL;
	subject.pod = NULL;
	check_key(&subject, "service_name", "nginx");
	subject.own_unit = "nginx.service";
	check_key(&subject, "service_name", "exe");
	subject.exe_path = NULL;
	check_key(&subject, "service_name", "comm");
}

TEST(subject_has_a_version_that_tells_a_rollouts_sides_apart)
{
	static const char *const cases[][3] = {
		{ ",'labels':{'app.kubernetes.io/version':'3'}", "app:1.2", "3" },
		{ "", "host:5000/app:1.2@sha256:" ID, "1.2" },
		{ "", "host:5000/app@sha256:" ID, "0123456789ab" },
		{ ",'labels':{'pod-template-hash':'5d4f'}", "app:latest", "5d4f" },
		{ "", "host:5000/app", "" },
	};
	struct place place = place_of_path("/" ID);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(pod) struct pod *pod = make_pod("a", cases[i][0], cases[i][1]);

		check_key(&(struct subject){ .place = &place, .pod = pod }, "service_version",
			  cases[i][2]);
	}
}

#define TEXTS(...)                                                                 \
	{                                                                          \
		(char *[]){ __VA_ARGS__ }, ARRAY_SIZE(((char *[]){ __VA_ARGS__ })) \
	}

static enum admission judge(struct rule_texts texts, const char *metadata, bool whole_cgroup)
{
	AUTO(pod) struct pod *pod = make_pod("web-1", metadata, "app:1");
	AUTO(rules) struct rules *rules = rules_new(&texts);
	struct place place = place_of_path(POD_SLICE "/" ID);

	return rules_judge(rules,
			   &(struct subject){ .place = &place,
					      .pod = pod,
					      .program = whole_cgroup ? NULL : &(struct program){},
					      .exe_path = "/usr/bin/vault",
					      .comm = "a-very-long-nam" });
}

TEST(rules_judge_a_whole_cgroup_only_where_no_process_can_differ)
{
	static const struct {
		char *include;
		enum admission of_cgroup, of_process;
	} cases[] = {
		{ "namespace=shop", ADMISSION_GRANTED, ADMISSION_GRANTED },
		{ " Namespace = \"bank | sh*\" , container!=istio-*", ADMISSION_GRANTED,
		  ADMISSION_GRANTED },
		{ "namespace=bank,exe=vault", ADMISSION_REFUSED, ADMISSION_REFUSED },
		{ "namespace=shop,exe=vault", ADMISSION_PENDING, ADMISSION_GRANTED },
		{ "exe=/opt/*", ADMISSION_PENDING, ADMISSION_REFUSED },
		{ "comm=a-very-long-name", ADMISSION_PENDING, ADMISSION_GRANTED },
		{ "pod=shop/web-*,container=0123456789ab", ADMISSION_GRANTED, ADMISSION_GRANTED },
		{ "label.tier=front,unit=", ADMISSION_GRANTED, ADMISSION_GRANTED },
		{ "annotation.absent=*", ADMISSION_REFUSED, ADMISSION_REFUSED },
	};
	const char *labels = ",'labels':{'tier':'front'}";

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct rule_texts in = { .include = TEXTS("pod=other", cases[i].include) };
		struct rule_texts out = { .exclude = in.include };

		CHECK_EQ(judge(in, labels, true), cases[i].of_cgroup);
		CHECK_EQ(judge(in, labels, false), cases[i].of_process);
		CHECK_EQ(judge(out, labels, false) == ADMISSION_REFUSED,
			 cases[i].of_process == ADMISSION_GRANTED);
		CHECK_EQ(judge(out, labels, true) == ADMISSION_PENDING,
			 cases[i].of_cgroup == ADMISSION_PENDING);
	}
}

TEST(rules_let_a_pod_opt_out_anywhere_but_ask_for_its_heap_only_where_allowed)
{
	const char *heap = ",'annotations':{'smolder/heap':'True'}";

	CHECK_EQ(judge((struct rule_texts){}, ",'annotations':{'smolder/profile':'false'}", true),
		 ADMISSION_REFUSED);
	CHECK_EQ(judge((struct rule_texts){ .heap_namespaces = TEXTS("bank") }, heap, true),
		 ADMISSION_GRANTED);
	CHECK_EQ(judge((struct rule_texts){ .heap_namespaces = TEXTS("sh*") }, heap, true),
		 ADMISSION_WITH_HEAP);
	CHECK_EQ(judge((struct rule_texts){ .heap_namespaces = TEXTS("shop") }, "", true),
		 ADMISSION_GRANTED);
}

TEST(rules_see_a_pod_opt_out_among_more_annotations_than_are_kept)
{
	AUTO(strings) struct strings pairs = {};

	for (int i = 0; i < 100; i++)
		vec_push(&pairs, xasprintf("'a%d':'x'", i));

	AUTO(free) char *others = strings_join(&pairs, ",");
	AUTO(free) char *all = xasprintf(",'annotations':{%s,'smolder/profile':'false'}", others);

	CHECK_EQ(judge((struct rule_texts){}, all, true), ADMISSION_REFUSED);
}

TEST(rules_add_rename_and_drop_labels_in_order)
{
	const struct rule_texts texts = {
		.pod_labels = TEXTS("app.kubernetes.io/name", "pod", "absent"),
		.relabel =
			TEXTS("drop container*", "Rename namespace ns",
			      "add team = \"a b\" if namespace=shop", "add no=1 if namespace=bank",
			      "add service_name={namespace}/{label.pod}:{pid}", "add empty={unit}",
			      "drop image", "drop workload"),
	};
	AUTO(pod)
	struct pod *pod =
		make_pod("web", ",'labels':{'pod':'x','app.kubernetes.io/name':'y'}", "app:1");
	AUTO(rules) struct rules *rules = rules_new(&texts);
	AUTO(labels) struct labels labels = {};
	AUTO(strings) struct strings pairs = {};
	struct place place = place_of_path("/" ID);

	rules_label(rules,
		    &(struct subject){
			    .place = &place, .pod = pod, .program = &(struct program){}, .pid = 7 },
		    &labels);
	vec_for_each(label, &labels)
		vec_push(&pairs, xasprintf("%s=%s", label->key, label->value));

	AUTO(free) char *all = strings_join(&pairs, ";");

	CHECK_STR(all, "service_name=shop/x:7;service_version=1;pod=web;app_kubernetes_io_name=y;"
		       "label_pod=x;ns=shop;team=a b");
}

TEST(rules_that_cannot_work_are_refused_with_the_remedy)
{
	static const char *const cases[][2] = {
		{ "drop a if nginx", "write KEY=PATTERN" },
		{ "drop a if namspace=x", "choose from exe" },
		{ "drop a if pod=~web.*", "regular expressions" },
		{ "drop a if ,", "nothing to match" },
		{ "drop a if exe=vault unit=db", "put a comma between" },
		{ "drop a if exe=vault;label.app != db", "put a comma between" },
		{ "drop a if exe=vault, exe=gpg", "write exe=a|b" },
		{ "keep a b", "write add KEY=VALUE" },
		{ "add", "write add KEY=VALUE" },
		{ "rename a", "write add KEY=VALUE" },
		{ "add a-b=c", "cannot name a label" },
		{ "rename a __name__", "reserved" },
		{ "add a={pods}", "'{pods}' is nothing" },
		{ "add a={pod", "'{pod' is nothing" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CHECK_EQ(rules_check_relabel(cases[i][0], &err), -EINVAL);
		CHECK_CONTAINS(err.text, cases[i][1]);
	}
}

TEST(facts_need_no_worker_for_a_process_that_has_exited)
{
	struct process process = {
		.pid = PID_LIMIT + 1, .ended_ns = PROCESS_CURRENT, .leader_exited = true, .refs = 1
	};
	struct facts *facts = facts_new(NULL);

	CHECK(facts_process(facts, &process, NULL)->ready);
	process_detach(&process, NULL);
	facts_free(facts);
}
