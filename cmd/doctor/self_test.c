/* `esq doctor --self-test`: the main jobs, each as the commands that a user would type. */
#include "cmd/doctor/doctor.h"

#include <sodium.h>

#include "cmd/doctor/greeter.h"
#include "cmd/doctor/trial.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

/* A start may have to boot, and gives up by itself before this. */
#define START_LIMIT_MS 420000
#define COMMAND_LIMIT_MS 120000
#define CLOCK_SLACK_S 5

#define BOX "box"
#define TWIN "twin"
#define GUEST_PORT "8000"

struct self_test {
	struct trial trial;
	struct greeter *greeter;
	struct err err;
};

static bool esq(struct self_test *test, const char *const *words)
{
	return trial_run(&test->trial, words, 0, &test->err);
}

static bool printed(struct self_test *test, const char *wanted)
{
	const struct buf *out = &test->trial.out;

	if (streq(buf_str(out), wanted))
		return true;
	err_set(&test->err, ERR_FAILED, "the output should begin with '%.*s', but is this",
		(int)strcspn(wanted, "\n"), wanted);
	return err_detail(&test->err, buf_str(out), out->len);
}

static bool script_prints(struct self_test *test, const char *sandbox, const char *script,
			  const char *wanted)
{
	return esq(test, STRINGS("exec", sandbox, "--", "sh", "-ec", script)) &&
	       printed(test, wanted);
}

static bool put_file(struct self_test *test, const char *path, const char *text)
{
	AUTO(free) char *dir = xstrndup(path, strcspn(path, "/"));

	return make_dirs(dir, &test->err) &&
	       write_file_atomic(path, text, strlen(text), 0644, &test->err);
}

static bool file_holds(struct self_test *test, const char *path, const char *wanted)
{
	AUTO(buf_release) struct buf text = { 0 };

	return read_file(path, KIB, &text, &test->err) &&
	       (streq(buf_str(&text), wanted) ||
		err_set(&test->err, ERR_FAILED, "the host's %s has the wrong content", path));
}

/* Runs a command that prints the guest's time. */
static bool clock_is_right(struct self_test *test, const char *const *words)
{
	int64_t before = time(NULL);

	if (!esq(test, words))
		return false;

	int64_t guest = strtoll(buf_str(&test->trial.out), NULL, 10);

	return (guest >= before - CLOCK_SLACK_S && guest <= time(NULL) + CLOCK_SLACK_S) ||
	       err_set(&test->err, ERR_FAILED, "the guest's clock says %s",
		       format_time(guest).text);
}

static bool first_start(struct self_test *test)
{
	test->trial.limit_ms = START_LIMIT_MS;
	return esq(test, STRINGS("exec", "--fresh", "--", "uname")) && printed(test, "Linux\n");
}

static bool warm_start(struct self_test *test)
{
	const struct buf *log = &test->trial.log;

	if (!clock_is_right(test, STRINGS("exec", "--fresh", "--debug", "--", "date", "+%s")))
		return false;

	/* It is only mentioned if it is missing or does not load. */
	if (!strstr(buf_str(log), "warm snapshot"))
		return true;
	err_set(&test->err, ERR_FAILED, "the second start did not use the first one's snapshot");
	return err_detail(&test->err, buf_str(log), log->len);
}

static bool create(struct self_test *test)
{
	if (!put_file(test, "rw/file", "host\n") || !put_file(test, "ro/file", "host\n") ||
	    !put_file(test, "cow/file", "host\n") || !(test->greeter = greeter_start(&test->err)))
		return false;

	unsigned port = test->greeter->address.host_port;
	AUTO(free) char *origin = xasprintf("http://host.esq.internal:%u", port);
	AUTO(free) char *variable = xasprintf("ORIGIN=%s", origin);
	AUTO(free) char *guest_port = xasprintf(GUEST_PORT ":%u", port);

	/* The time limit ends the sandbox of a self-test that was killed. */
	test->trial.limit_ms = START_LIMIT_MS;
	return esq(test, STRINGS("create", BOX, "--no-write-config", "--ttl", "15m", "--mount-rw",
				 "rw", "--mount-ro", "ro", "--mount-cow", "cow", "--allow", origin,
				 "--env", variable, "--guest-port", guest_port));
}

static bool exec(struct self_test *test)
{
	AUTO(buf_release) struct buf sent = { 0 };
	const struct buf *out = &test->trial.out;

	randombytes_buf(buf_reserve(&sent, MIB), MIB);
	buf_commit(&sent, MIB);
	buf_add(&test->trial.input, sent.data, sent.len);
	if (!trial_run(&test->trial,
		       STRINGS("exec", BOX, "--", "sh", "-c", "cat; echo done >&2; exit 7"), 7,
		       &test->err))
		return false;
	if (out->len != sent.len || memcmp(out->data, sent.data, sent.len) != 0)
		return err_set(&test->err, ERR_FAILED,
			       "%zu bytes went in, and %zu other ones came out", sent.len,
			       out->len);
	return has_suffix(buf_str(&test->trial.log), "done\n") ||
	       err_set(&test->err, ERR_FAILED, "the command's stderr was lost");
}

static bool writable_mount(struct self_test *test)
{
	return script_prints(test, BOX, "cd /mnt/rw; cat file; echo guest >new", "host\n") &&
	       file_holds(test, "rw/new", "guest\n") && put_file(test, "rw/file", "edited\n") &&
	       script_prints(test, BOX, "cat /mnt/rw/file", "edited\n");
}

static bool read_only_mount(struct self_test *test)
{
	return script_prints(test, BOX, "cd /mnt/ro; cat file; (echo guest >file) || echo refused",
			     "host\nrefused\n") &&
	       file_holds(test, "ro/file", "host\n");
}

static bool copy_on_write_mount(struct self_test *test)
{
	return script_prints(test, BOX, "cd /mnt/cow; echo guest >>file; cat file",
			     "host\nguest\n") &&
	       file_holds(test, "cow/file", "host\n") && esq(test, STRINGS("apply", BOX)) &&
	       file_holds(test, "cow/file", "host\nguest\n");
}

/* With the proxy's variables and without; then the same server by a name that is not allowed. */
static bool proxy(struct self_test *test)
{
	return script_prints(test, BOX,
			     "wget -qO- $ORIGIN; wget -Y off -qO- $ORIGIN; "
			     "wget -qO- http://localhost:${ORIGIN##*:} 2>&1 | grep -o ' 403 '",
			     GREETING GREETING " 403 \n");
}

/* The published port leads to the guest port, and so back to the host. */
static bool ports(struct self_test *test)
{
	const char *any_port = "0:" GUEST_PORT;
	int64_t port;

	if (!script_prints(test, BOX, "wget -Y off -qO- http://127.0.0.1:" GUEST_PORT, GREETING) ||
	    !esq(test, STRINGS("network", "forward", BOX, "--detach", "--json", any_port)))
		return false;

	const struct buf *out = &test->trial.out;
	AUTO(cJSON_Delete) cJSON *reply = json_parse(buf_str(out), out->len, &test->err);

	if (!json_int(json_get(cJSON_GetArrayItem(json_get(reply, "ports"), 0), "hostPort"), 1,
		      UINT16_MAX, &port))
		return err_set(&test->err, ERR_FAILED, "`esq network forward` named no port");
	return greeter_answers_at(test->greeter, (uint16_t)port, &test->err);
}

static bool jobs(struct self_test *test)
{
	return esq(test, STRINGS("exec", BOX, "--detach", "--", "sh", "-c", "echo ran; exit 3")) &&
	       trial_run(&test->trial, STRINGS("job", "wait", BOX), 3, &test->err) &&
	       esq(test, STRINGS("job", "logs", BOX)) && printed(test, "ran\n");
}

/* /run is in memory, and /root on the disk. */
static bool checkpoint(struct self_test *test)
{
	return script_prints(test, BOX, "echo before | tee /run/mark /root/mark", "before\n") &&
	       esq(test, STRINGS("checkpoint", BOX, "marked"));
}

static bool revert(struct self_test *test)
{
	return script_prints(test, BOX, "echo after | tee /run/mark /root/mark; sync", "after\n") &&
	       esq(test, STRINGS("revert", BOX, "marked")) &&
	       script_prints(test, BOX, "cat /run/mark /root/mark /mnt/rw/new; wget -qO- $ORIGIN",
			     "before\nbefore\nguest\n" GREETING) &&
	       clock_is_right(test, STRINGS("exec", BOX, "--", "date", "+%s"));
}

/* A fork warns of a writable mount. */
static bool fork_sandbox(struct self_test *test)
{
	return esq(test, STRINGS("unmount", BOX, "/mnt/rw")) &&
	       esq(test, STRINGS("fork", BOX, TWIN)) &&
	       script_prints(test, TWIN, "hostname; cat /run/mark; echo twin >/root/mark; sync",
			     TWIN "\nbefore\n") &&
	       esq(test, STRINGS("rm", "--force", "--discard", TWIN)) &&
	       script_prints(test, BOX, "cat /root/mark", "before\n");
}

static bool stop_and_start(struct self_test *test)
{
	return script_prints(test, BOX, "echo kept >/root/mark", "") &&
	       esq(test, STRINGS("stop", BOX)) && esq(test, STRINGS("start", BOX)) &&
	       script_prints(test, BOX, "cat /root/mark /mnt/ro/file; test ! -e /run/mark",
			     "kept\nhost\n");
}

static const struct {
	const char *name;
	bool (*run)(struct self_test *test);
	bool vital; /* those after it cannot pass without it */
} steps[] = {
	{ "first start", first_start, true },
	{ "warm start", warm_start },
	{ "create", create, true },
	{ "exec", exec },
	{ "mount-rw", writable_mount },
	{ "mount-ro", read_only_mount },
	{ "mount-cow", copy_on_write_mount },
	{ "proxy", proxy },
	{ "ports", ports },
	{ "jobs", jobs },
	{ "checkpoint", checkpoint, true },
	{ "revert", revert },
	{ "fork", fork_sandbox },
	{ "stop and start", stop_and_start },
};

static bool run_step(struct doctor *doctor, struct self_test *test, size_t index)
{
	int64_t began = now_ms();

	test->trial.limit_ms = COMMAND_LIMIT_MS;
	test->err = (struct err){ 0 };
	strlist_release(&test->trial.warnings);
	if (!steps[index].run(test)) {
		doctor_fail(doctor, steps[index].name, &test->err);
		return !steps[index].vital && test->err.code != ERR_INTERRUPTED;
	}

	AUTO(free) char *time = xasprintf("%.2f s", (double)(now_ms() - began) / 1000);
	AUTO(free) char *warnings = strlist_join(&test->trial.warnings, "; ");

	doctor_note(doctor, steps[index].name, *warnings ? "warning" : "ok", time, warnings);
	return true;
}

void doctor_self_test(struct doctor *doctor, enum accel accel)
{
	struct self_test test = { 0 };
	bool going = trial_open(&test.trial, &doctor->store, accel, &test.err);

	if (going)
		report_note("trying the main jobs in a temporary sandbox");
	else
		doctor_fail(doctor, "self-test", &test.err);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		if (going)
			going = run_step(doctor, &test, i);
		else
			doctor_note(doctor, steps[i].name, "skipped", "after that failure", NULL);
	}
	if (!trial_close(&test.trial, &test.err))
		doctor_fail(doctor, "cleaning up", &test.err);
	greeter_stop(test.greeter);
	trial_obey_signal();
}
