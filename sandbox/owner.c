#include "sandbox/owner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "sandbox/errors.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define DIR_VARIABLE "ESQ_OWNER_DIR"
#define STOPPING_FILE "stopping"
#define END_SOCKET "end"
#define LOG_ROTATE_BYTES (4 * MIB)
#define CRASH_LOG_BYTES 4096
#define RETRY_MS 2
#define SOCKET_WAIT_MS 30000

/* The descriptors that an owner in the background starts with. */
enum {
	LOCK_FD = 3,
	STARTER_FD,
	INHERITED_FDS,
};

void owner_move(struct owner *owner, const char *dir)
{
	char **paths[] = { &owner->dir, &owner->socket, &owner->log };
	char *moved[] = { xstrdup(dir), path_join(dir, "socket"), path_join(dir, OWNER_LOG) };

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		if (*paths[i])
			strlist_add_owned(&owner->former_paths, *paths[i]);
		*paths[i] = moved[i];
	}
}

static struct owner *owner_new(const char *dir, int lock, int starter)
{
	struct owner *owner = xmalloc(sizeof(*owner));

	*owner = (struct owner){ .lock = lock, .starter = starter, .end_socket = -1 };
	owner_move(owner, dir);
	return owner;
}

int owner_open_lock(const char *dir)
{
	AUTO(free) char *path = path_join(dir, OWNER_LOCK);

	return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_held(int lock)
{
	return lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool owner_is_alive(const char *dir)
{
	AUTO(close) int lock = owner_open_lock(dir);

	return is_held(lock);
}

struct owner *owner_claim(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, OWNER_LOCK);

	if (!make_dirs(dir, err))
		return NULL;
	for (;;) {
		struct err failure = { 0 };
		int lock = lock_file(path, LOCK_EX | LOCK_NB, &failure);

		if (lock >= 0)
			return owner_new(dir, lock, -1);

		/* The holder may be only another process's owner_is_alive. */
		if (failure.kind != ERR_CONFLICT || owner_is_alive(dir)) {
			*err = failure;
			return NULL;
		}
		poll(NULL, 0, RETRY_MS);
	}
}

int owner_guard(const char *folder, struct err *err)
{
	AUTO(free) char *path = xasprintf("%s.lock", folder);

	return make_dirs(folder, err) ? lock_file(path, LOCK_EX, err) : -1;
}

void owner_release(struct owner *owner)
{
	if (!owner)
		return;
	if (owner->starter >= 0)
		report_set_relay(NULL);
	close_fd(&owner->end_socket);
	close_fd(&owner->lock);
	close_fd(&owner->starter);
	free(owner->dir);
	free(owner->socket);
	free(owner->log);
	strlist_release(&owner->former_paths);
	free(owner);
}

int owner_listen(const struct owner *owner, struct err *err)
{
	unlink(owner->socket);

	int socket = os_unix_listen(owner->socket);

	if (socket < 0)
		err_sys(err, errno, "cannot listen on %s", owner->socket);
	return socket;
}

int owner_connect(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, "socket");
	int64_t deadline = now_ms() + SOCKET_WAIT_MS;

	for (;;) {
		int socket = os_unix_connect(path);

		if (socket >= 0)
			return socket;
		if (errno != ENOENT && errno != ECONNREFUSED) {
			err_sys(err, errno, "cannot connect to %s", path);
			return -1;
		}
		if (now_ms() > deadline) {
			err_set(err, ERR_TIMEOUT,
				"the sandbox is stopping, or another command is using its files");
			err_hint(err, "try again when that is done");
			return -1;
		}
		if (!owner_is_alive(dir)) {
			err_set(err, ERR_NOT_RUNNING, "the sandbox is not running");
			return -1;
		}
		poll(NULL, 0, RETRY_MS);
	}
}

/* Unlike flock's, a lock of this kind names its holder, and only while that lives. */
int owner_mark(const char *path)
{
	AUTO(close) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	return fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0
		       ? take_fd(&fd)
		       : -1;
}

pid_t owner_marked_by(const char *path)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock holder = { .l_type = F_RDLCK };

	return fd >= 0 && fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK
		       ? holder.l_pid
		       : 0;
}

int owner_mark_stopping(const struct owner *owner)
{
	AUTO(free) char *path = path_join(owner->dir, STOPPING_FILE);

	return owner_mark(path);
}

bool owner_cut_stop_short(const char *dir)
{
	AUTO(free) char *path = path_join(dir, STOPPING_FILE);
	pid_t pid = owner_marked_by(path);

	return pid > 0 && kill(pid, SIGKILL) == 0;
}

bool owner_wait_for_end(int lock, int64_t deadline)
{
	while (is_held(lock)) {
		if (now_ms() > deadline)
			return false;
		poll(NULL, 0, RETRY_MS);
	}
	return true;
}

/* News is a line of JSON: a report, progress, or last of all how the start or the end went. */
static bool send_news(int socket, cJSON *news)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, news);
	buf_add_byte(&text, '\n');
	cJSON_Delete(news);
	return write_all(socket, text.data, text.len);
}

static void relay_line(enum report_level level, const char *text)
{
	cJSON *news = cJSON_CreateObject();

	json_add_int(news, "level", level);
	json_add_string(news, "text", text);
	send_news(STARTER_FD, news);
}

static void relay_progress(const char *label, uint64_t done, uint64_t total)
{
	/* A starter that is suspended must not hold up a download. */
	if (label && !wait_fd(STARTER_FD, POLLOUT, now_ms()))
		return;

	cJSON *news = cJSON_CreateObject();

	json_add_string(news, "label", label);
	json_add_int(news, "done", (int64_t)done);
	json_add_int(news, "total", (int64_t)total);
	send_news(STARTER_FD, news);
}

/* False if the news is no report. */
static bool report_news(const cJSON *news)
{
	const char *text = json_string(json_get(news, "text"));
	int64_t level, done, total;

	if (text && json_int(json_get(news, "level"), REPORT_DEBUG, REPORT_WARNING, &level))
		report_line((enum report_level)level, text);
	else if (json_int(json_get(news, "done"), 0, JSON_MAX_INT, &done) &&
		 json_int(json_get(news, "total"), 0, JSON_MAX_INT, &total))
		report_progress(json_string(json_get(news, "label")), (uint64_t)done,
				(uint64_t)total);
	else
		return false;
	return true;
}

/* Reports what comes first. NULL if the owner hangs up without an outcome. */
static cJSON *await_outcome(int socket)
{
	AUTO(buf_release) struct buf text = { 0 };

	for (ssize_t got; (got = read(socket, buf_reserve(&text, 4096), 4096)) > 0 ||
			  (got < 0 && errno == EINTR);) {
		buf_commit(&text, got > 0 ? (size_t)got : 0);
		for (const char *end; (end = memchr(text.data, '\n', text.len));) {
			size_t len = (size_t)(end + 1 - text.data);
			AUTO(cJSON_Delete) cJSON *news =
				json_parse(text.data, len, &(struct err){ 0 });

			if (news && !report_news(news))
				return take_ptr(&news);
			buf_consume(&text, len);
		}
	}
	return NULL;
}

/* A process that crashed could send nothing, so its stderr is the only evidence. */
static void explain_crash(int status, int log, off_t log_start, struct err *err)
{
	char tail[CRASH_LOG_BYTES];
	off_t from = MAX(log_start, lseek(log, 0, SEEK_END) - CRASH_LOG_BYTES);
	ssize_t len = pread(log, tail, sizeof(tail), from);

	err_set(err, ERR_FAILED, "the sandbox ended before it was ready, with status %d", status);
	err_detail(err, tail, len > 0 ? (size_t)len : 0);
}

static pid_t spawn_owner(const struct owner *owner, const char *const *argv, int log, int channel,
			 struct err *err)
{
	AUTO(strlist_release) struct strlist env = { 0 };
	AUTO(free) char *assignment = xasprintf(DIR_VARIABLE "=%s", owner->dir);
	const int fds[INHERITED_FDS] = {
		-1, log, log, [LOCK_FD] = owner->lock, [STARTER_FD] = channel,
	};

	strlist_add_all(&env, (const char *const *)environ);
	strlist_put_env(&env, assignment);

	struct child_spec spec = {
		.program = os_self_exec_path(),
		.argv = argv,
		.env = strlist_vector(&env),
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
		.new_session = true,
	};

	return child_start(&spec, err);
}

void owner_rotate_log(const struct owner *owner)
{
	AUTO(free) char *old_log = xasprintf("%s.old", owner->log);

	if (tree_size(owner->log) > LOG_ROTATE_BYTES)
		rename(owner->log, old_log);
}

bool owner_launch(const struct owner *owner, const char *const *argv, struct owner_launch *launch,
		  struct err *err)
{
	int ends[2] = { -1, take_fd(&launch->channel) };

	launch->log = open(owner->log, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (launch->log < 0 || (ends[1] < 0 && !os_socketpair(ends))) {
		err_sys(err, errno, "cannot open %s", owner->log);
	} else {
		launch->log_start = lseek(launch->log, 0, SEEK_END);
		launch->pid = spawn_owner(owner, argv, launch->log, ends[1], err);
	}
	launch->channel = ends[0];
	close_fd(&ends[1]);
	return launch->pid > 0;
}

cJSON *launch_await(struct owner_launch *launch, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *news = await_outcome(launch->channel);
	cJSON *description = cJSON_DetachItemFromObjectCaseSensitive(news, "ready");

	if (description)
		return description;
	close_fd(&launch->channel);

	int status = launch->pid > 0 ? child_wait(launch->pid) : -1;

	launch->pid = -1;
	if (news)
		error_from_json(err, ERR_FAILED, news);
	else
		explain_crash(status, launch->log, launch->log_start, err);
	return NULL;
}

bool launch_send(const struct owner_launch *launch, cJSON *order)
{
	return send_news(launch->channel, order);
}

void owner_launch_release(struct owner_launch *launch)
{
	close_fd(&launch->channel);
	close_fd(&launch->log);
}

cJSON *owner_start_background(const struct owner *owner, const char *const *argv, struct err *err)
{
	AUTO(owner_launch_release) struct owner_launch launch = LAUNCH_INIT;

	return owner_launch(owner, argv, &launch, err) ? launch_await(&launch, err) : NULL;
}

struct owner *owner_inherit(void)
{
	const char *dir = getenv(DIR_VARIABLE);

	if (!dir || fcntl(LOCK_FD, F_SETFD, FD_CLOEXEC) || fcntl(STARTER_FD, F_SETFD, FD_CLOEXEC))
		return NULL;

	struct owner *owner = owner_new(dir, LOCK_FD, STARTER_FD);

	unsetenv(DIR_VARIABLE);

	/* While it is a listener, nothing can be written to it. */
	report_set_relay(&(struct report_sink){ .line = relay_line, .progress = relay_progress });
	return owner;
}

bool owner_accept_starter(struct owner *owner, int64_t deadline)
{
	AUTO(close) int starter =
		wait_fd(owner->starter, POLLIN, deadline) ? os_accept(owner->starter) : -1;

	return starter >= 0 && dup2(starter, owner->starter) >= 0 &&
	       fcntl(owner->starter, F_SETFD, FD_CLOEXEC) == 0;
}

cJSON *owner_await_order(struct owner *owner)
{
	cJSON *news = cJSON_CreateObject();

	json_add_object(news, "ready");
	return send_news(owner->starter, news) ? await_outcome(owner->starter) : NULL;
}

bool owner_announce(struct owner *owner, const cJSON *description, const struct err *failure)
{
	AUTO(close) int starter = take_fd(&owner->starter);

	if (starter < 0)
		return true;

	cJSON *news = cJSON_CreateObject();

	report_set_relay(NULL);
	if (description)
		json_add(news, "ready", cJSON_Duplicate(description, true));
	else
		error_to_json(news, failure);
	return send_news(starter, news);
}

/* Watchers wait in the socket's queue, so they cost no thread. */
void owner_admit_watchers(struct owner *owner)
{
	AUTO(free) char *path = path_join(owner->dir, END_SOCKET);

	unlink(path);
	owner->end_socket = os_unix_listen(path);
	set_nonblocking(owner->end_socket);
}

void owner_announce_end(struct owner *owner, const struct reports *reports,
			const struct err *failure)
{
	for (int watcher; (watcher = os_accept(owner->end_socket)) >= 0; close(watcher)) {
		cJSON *news = cJSON_CreateObject();

		reports_to_json(news, reports);
		if (failure)
			error_to_json(news, failure);
		send_news(watcher, news);
	}
	close_fd(&owner->end_socket);
}

int owner_watch_end(const char *dir)
{
	AUTO(free) char *path = path_join(dir, END_SOCKET);

	return os_unix_connect(path);
}

bool owner_hear_end(int watch, struct err *err)
{
	set_nonblocking(watch);

	AUTO(cJSON_Delete) cJSON *news = await_outcome(watch);

	report_from_json(news);
	return !json_get(news, "error") || error_from_json(err, ERR_FAILED, news);
}
