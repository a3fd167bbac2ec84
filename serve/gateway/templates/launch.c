#include "serve/gateway/templates/launch.h"

#include <poll.h>
#include <sys/file.h>

#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/stored.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/thread.h"

#define MAX_JOB (16 * MIB)
#define POLL_MS 100

struct child {
	pid_t pid;
	char *followed; /* a build's folder, or NULL */
};

/* Locks count the builders, also those of an earlier gateway. ERR_CONFLICT if all are held. */
static int take_place(const char *kind, unsigned count, struct err *err)
{
	AUTO(free) char *dir = gateway_path("builders");
	int lock = -1;

	if (!make_dirs(dir, err))
		return -1;
	for (unsigned i = 0; i < count && lock < 0 && (!i || err->kind == ERR_CONFLICT); i++) {
		AUTO(free) char *path = xasprintf("%s/%s-%u", dir, kind, i);

		*err = (struct err){ 0 };
		lock = lock_file(path, LOCK_EX | LOCK_NB, err);
	}
	return lock;
}

int build_await_turn(struct err *err)
{
	for (bool told = false;; told = true) {
		int lock = take_place("running", BUILDS_AT_ONCE, err);

		if (lock >= 0 || err->kind != ERR_CONFLICT)
			return lock;
		if (!told)
			report_note("waiting for other builds, since %d run at once",
				    BUILDS_AT_ONCE);
		poll(NULL, 0, 5 * POLL_MS);
	}
}

bool build_follow(const char *dir, int64_t deadline, bool shows, struct buf *last)
{
	AUTO(log_reader_release) struct log_reader reader = { 0 };
	struct log_entry entry;

	for (;; poll(NULL, 0, POLL_MS)) {
		bool has_ended = build_status(dir, NULL) != BUILD_RUNNING;

		while (build_log_next(&reader, dir, &entry)) {
			if (shows)
				report_line(entry.is_warning ? REPORT_WARNING : REPORT_NOTE,
					    entry.text);
			buf_truncate(last, 0);
			buf_add_str(last, entry.text);
		}
		if (has_ended || !ms_until(deadline))
			return has_ended;
	}
}

static void *see_child_out(void *context)
{
	AUTO(free) struct child *child = context;
	AUTO(free) char *followed = child->followed;
	AUTO(buf_release) struct buf last = { 0 };

	if (followed)
		build_follow(followed, NO_DEADLINE, true, &last);
	child_wait(child->pid);
	return NULL;
}

/* In a file with no name, since it may hold a registry's password. */
static int write_job(const struct build_job *job, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *object = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(close) int file = os_unnamed_file(gateway.dir);

	json_add(object, "gateway", json_from_any_text(gateway.dir));
	json_add(object, "dir", json_from_any_text(job->dir));
	json_add(object, "base", spec_to_json(&gateway.base, false));
	json_add(object, "hostFolders", json_from_any_texts(&gateway.host_folders));
	json_add_string(object, "baseImage", gateway.base_image);
	json_add_int(object, "maxMemoryMiB", gateway.limits.memory_mib);
	json_add_string(object, "key", job->key);
	cJSON_AddItemReferenceToObject(object, "details", (cJSON *)job->details);
	cJSON_AddItemReferenceToObject(object, "request", (cJSON *)job->request);
	json_print(&text, object);
	if (file >= 0 && pwrite_all(file, text.data, text.len, 0))
		return take_fd(&file);
	err_sys(err, errno, "cannot hand the build on");
	return -1;
}

cJSON *build_job_receive(struct build_job *job, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(cJSON_Delete) cJSON *object =
		read_text_fd(STDIN_FILENO, "the job", MAX_JOB, &text, err)
			? json_parse(buf_str(&text), text.len, err)
			: NULL;
	static char *dir;

	if (!object || !spec_from_json(&gateway.base, json_get(object, "base"), err))
		return NULL;
	gateway.dir = json_to_any_text(json_get(object, "gateway"));
	gateway.limits.memory_mib = number_of(object, "maxMemoryMiB");
	gateway.base_image = json_dup_string(json_get(object, "baseImage"));
	json_to_any_texts(json_get(object, "hostFolders"), &gateway.host_folders);
	dir = json_to_any_text(json_get(object, "dir"));
	*job = (struct build_job){ dir, text_at(object, "key"), json_get(object, "details"),
				   json_get(object, "request") };
	return dir && gateway.dir ? take_ptr(&object) : NULL;
}

bool build_launch(const struct build_job *job, bool shows, struct err *err)
{
	AUTO(close) int ticket = job->key ? take_place("queued", BUILDS_QUEUED_MAX, err) : -1;

	if (job->key && ticket < 0)
		return err->kind == ERR_CONFLICT &&
		       err_set(err, ERR_BUSY,
			       "the maximum number of concurrent builds, %d, is reached",
			       BUILDS_QUEUED_MAX);

	AUTO(close) int input = write_job(job, err);
	AUTO(close) int log = input < 0 ? -1 : build_begin(job->dir, err);
	const int fds[] = { input, -1, log, ticket };
	const struct child_spec spec = {
		.program = os_self_exec_path(),
		.argv = STRINGS("esq", TEMPLATE_BUILDER_ARG),
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
		.new_session = true,
	};
	pid_t pid = log < 0 ? -1 : child_start(&spec, err);

	if (pid < 0)
		return false;

	struct child *child = xmalloc(sizeof(*child));

	*child = (struct child){ pid, shows ? xstrdup(job->dir) : NULL };

	/* With no thread it only stays a zombie. */
	if (!thread_create(NULL, see_child_out, child, &(struct err){ 0 })) {
		free(child->followed);
		free(child);
	}
	return true;
}
