#include "sandbox/owner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "sandbox/errors.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

#define DIR_VARIABLE "ESQ_OWNER_DIR"
#define STOPPING_FILE "stopping"
#define RETRY_MS 2
#define ECHO_INTERVAL_MS 100
#define SOCKET_WAIT_MS 30000

/* The descriptors that an owner in the background starts with. */
enum {
	LOCK_FD = 3,
	STARTER_FD,
	INHERITED_FDS,
};

static struct owner *owner_new(const char *dir, int lock, int starter)
{
	struct owner *owner = xmalloc(sizeof(*owner));

	*owner = (struct owner){
		.dir = xstrdup(dir),
		.socket = path_join(dir, "socket"),
		.log = path_join(dir, OWNER_LOG),
		.lock = lock,
		.starter = starter,
	};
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
	close_fd(&owner->lock);
	close_fd(&owner->starter);
	free(owner->dir);
	free(owner->socket);
	free(owner->log);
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
			err_set(err, ERR_NOT_FOUND, "the sandbox is not running");
			return -1;
		}
		poll(NULL, 0, RETRY_MS);
	}
}

/* Unlike flock's, a lock of this kind names its holder, and only while that lives. */
int owner_mark_stopping(const struct owner *owner)
{
	AUTO(free) char *path = path_join(owner->dir, STOPPING_FILE);
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0)
		fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK });
	return fd;
}

bool owner_cut_stop_short(const char *dir)
{
	AUTO(free) char *path = path_join(dir, STOPPING_FILE);
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock holder = { .l_type = F_RDLCK };

	return fd >= 0 && fcntl(fd, F_GETLK, &holder) == 0 && holder.l_type != F_UNLCK &&
	       holder.l_pid > 0 && kill(holder.l_pid, SIGKILL) == 0;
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

static void echo_log(int log, off_t *offset, int echo_fd)
{
	char text[4096];
	ssize_t got;

	while (echo_fd >= 0 && (got = pread(log, text, sizeof(text), *offset)) > 0) {
		write_all(echo_fd, text, (size_t)got);
		*offset += got;
	}
}

static cJSON *await_announcement(int channel, int log, off_t log_offset, int echo_fd)
{
	AUTO(buf_release) struct buf text = { 0 };
	struct err ignored = { 0 };

	for (ssize_t got = 1; got > 0;) {
		if (wait_fd(channel, POLLIN, now_ms() + ECHO_INTERVAL_MS)) {
			got = read(channel, buf_reserve(&text, 4096), 4096);
			buf_commit(&text, got > 0 ? (size_t)got : 0);
		}
		echo_log(log, &log_offset, echo_fd);
	}
	return json_parse(buf_str(&text), text.len, &ignored);
}

static pid_t start_owner(const struct owner *owner, const char *const *argv, int log, int channel,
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

cJSON *owner_start_background(const struct owner *owner, const char *const *argv, int echo_fd,
			      struct err *err)
{
	AUTO(close) int log = open(owner->log, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	int ends[2];

	if (log < 0 || !os_socketpair(ends)) {
		err_sys(err, errno, "cannot open %s", owner->log);
		return NULL;
	}

	AUTO(close) int channel = ends[0];
	off_t log_offset = lseek(log, 0, SEEK_END);
	pid_t pid = start_owner(owner, argv, log, ends[1], err);

	close(ends[1]);
	if (pid < 0)
		return NULL;

	AUTO(cJSON_Delete) cJSON *news = await_announcement(channel, log, log_offset, echo_fd);
	cJSON *description = cJSON_DetachItemFromObjectCaseSensitive(news, "ready");

	if (description)
		return description;
	close_fd(&channel);

	int status = child_wait(pid);

	if (news)
		error_from_json(err, ERR_FAILED, news);
	else
		err_set(err, ERR_FAILED, "the sandbox ended before it was ready, with status %d",
			status);
	return NULL;
}

bool owner_is_inherited(void)
{
	return getenv(DIR_VARIABLE);
}

struct owner *owner_inherit(void)
{
	const char *dir = getenv(DIR_VARIABLE);

	if (!dir || fcntl(LOCK_FD, F_SETFD, FD_CLOEXEC) || fcntl(STARTER_FD, F_SETFD, FD_CLOEXEC))
		return NULL;

	struct owner *owner = owner_new(dir, LOCK_FD, STARTER_FD);

	unsetenv(DIR_VARIABLE);
	return owner;
}

bool owner_announce(struct owner *owner, const cJSON *description, const struct err *failure)
{
	AUTO(close) int starter = take_fd(&owner->starter);
	AUTO(cJSON_Delete) cJSON *news = cJSON_CreateObject();
	AUTO(buf_release) struct buf text = { 0 };

	if (starter < 0)
		return true;
	if (description)
		json_add(news, "ready", cJSON_Duplicate(description, true));
	else
		error_to_json(news, failure);
	json_print(&text, news);
	if (!write_all(starter, text.data, text.len))
		return false;

	/* Until the starter hangs up it echoes the log, where a failure would show a second time.
	 */
	shutdown(starter, SHUT_WR);
	wait_fd(starter, POLLIN, now_ms() + SOCKET_WAIT_MS);
	return true;
}
