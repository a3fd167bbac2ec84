/* serve/gateway/backend.h, for named sandboxes on this host. */
#include <fcntl.h>
#include <sys/stat.h>

#include "sandbox/fork.h"
#include "sandbox/history.h"
#include "sandbox/pause.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/expiry.h"
#include "serve/gateway/network_rules.h"
#include "serve/gateway/ready.h"
#include "serve/gateway/sandboxes.h"
#include "util/files.h"

#define LOG_TAIL_LIMIT (2 * MIB)

/* One name serves, since forks of a sandbox take turns. A killed gateway may have left it. */
#define FORK_TAG "gateway-fork"

static bool open_host(struct err *err)
{
	if (!recover_sandboxes(err))
		return false;
	templates_sweep();
	ready_open();
	return true;
}

static void leave_host(void)
{
	await_expiry();
	ready_close();
}

static bool runs(const struct client *client)
{
	return owner_is_alive(client->dir);
}

static bool has_memory(const struct client *client)
{
	return pause_has_memory(client->dir);
}

/* The owner could have put a link or a pipe in the file's place. */
static bool read_log(const struct client *client, struct buf *text, struct err *err)
{
	AUTO(free) char *path = path_join(client->dir, OWNER_LOG);
	AUTO(close) int log = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	if (log < 0 || fstat(log, &status) < 0)
		return errno == ENOENT || err_sys(err, errno, "cannot read the sandbox's log");

	size_t size = MIN((size_t)status.st_size, LOG_TAIL_LIMIT);
	ssize_t len = pread(log, buf_reserve(text, size), size, status.st_size - (off_t)size);

	buf_commit(text, (size_t)MAX(len, 0));
	if (size < (size_t)status.st_size)
		buf_consume(text, strcspn(text->data, "\n"));
	return len >= 0 || err_sys(err, errno, "cannot read the sandbox's log");
}

struct creation {
	const struct template *template;
	const struct strlist *env;
};

static bool start_from_template(const char *name, struct sandbox_spec *spec, const void *source,
				struct err *err)
{
	const struct creation *creation = source;

	return template_start(creation->template, name, spec, creation->env, err);
}

static bool create(struct sandbox_record *record, int64_t lifetime_ms,
		   const struct template *template, struct err *err)
{
	return sandbox_create(record, lifetime_ms, start_from_template,
			      &(struct creation){ template, &record->env }, err);
}

static bool remove_sandbox(const struct sandbox_record *record, struct err *err)
{
	return sandbox_remove(record->id, err);
}

/* The record comes first, since the next gateway applies it if this one is killed. */
static bool set_network(const struct sandbox_record *record, const struct client *client,
			struct err *err)
{
	return record_write(record, err) && network_rules_apply(record, client, err);
}

static void thaw(const struct sandbox_record *record, const struct client *client,
		 const char *moment)
{
	(void)record;
	history_delete(client, moment, &(struct err){ 0 });
}

static char *freeze(const struct sandbox_record *record, const struct client *client,
		    struct err *err)
{
	thaw(record, client, FORK_TAG);

	AUTO(cJSON_Delete) cJSON *checkpoint = history_checkpoint(client, FORK_TAG, err);

	return checkpoint ? xstrdup(FORK_TAG) : NULL;
}

static bool start_from_parent(const char *name, struct sandbox_spec *spec, const void *source,
			      struct err *err)
{
	const struct client *parent = source;

	spec_set_text(&spec->record.forked_from, parent->name);
	if (!create_from_checkpoint(name, spec, parent->dir, FORK_TAG, false, err))
		return false;

	AUTO(client_free) struct client *fork = client_locate(name, err);

	if (fork)
		history_delete(fork, FORK_TAG, &(struct err){ 0 });
	return true;
}

static bool fork_from(struct sandbox_record *record, int64_t lifetime_ms,
		      const struct client *parent, const char *moment, struct err *err)
{
	(void)moment;
	return sandbox_create(record, lifetime_ms, start_from_parent, parent, err);
}

const struct backend local_backend = {
	.open = open_host,
	.tick = expire_sandboxes,
	.close = leave_host,
	.list = record_list,
	.find = sandbox_find,
	.runs = runs,
	.has_memory = has_memory,
	.read_log = read_log,
	.create = create,
	.remove = remove_sandbox,
	.store = sandbox_store,
	.set_network = set_network,
	.pause = sandbox_pause,
	.resume = sandbox_resume,
	.wake = sandbox_wake,
	.freeze = freeze,
	.fork = fork_from,
	.thaw = thaw,
};
