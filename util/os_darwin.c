#include "util/os_posix.h"

#include <fcntl.h>
#include <limits.h>
#include <mach-o/dyld.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/event.h>
#include <sys/socket.h>
#include <sys/sysctl.h>

/* A unix socket starts with 8 KiB, which would be the most that the mux moves at a time. */
#define SOCKET_BUFFER_BYTES (256 * KIB)

/* In libSystem since 10.12, but in no public header. -1 returns to the process's directory. */
int pthread_fchdir_np(int fd);

const char os_name[] = "macos";

static char self_path[PATH_MAX];

static void find_self(void)
{
	char path[PATH_MAX];
	uint32_t size = sizeof(path);

	if (_NSGetExecutablePath(path, &size) != 0 || !realpath(path, self_path))
		self_path[0] = '\0';
}

/* macOS has no name for a running program whose file was replaced; the new file is the nearest. */
const char *os_self_exec_path(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_self);
	return self_path;
}

void os_mend_process_name(void)
{
	/* The path is the program's own. */
}

char *os_self_path(void)
{
	return *os_self_exec_path() ? xstrdup(self_path) : NULL;
}

/* A child that starts before this call gets nothing either: see os_spawn_close_from. */
static int close_on_exec(int fd)
{
	if (fd >= 0)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}

bool os_pipe(int fds[2])
{
	return pipe(fds) == 0 && close_on_exec(fds[0]) >= 0 && close_on_exec(fds[1]) >= 0;
}

bool os_socketpair(int fds[2])
{
	const int size = SOCKET_BUFFER_BYTES;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) < 0)
		return false;
	for (int i = 0; i < 2; i++) {
		close_on_exec(fds[i]);
		setsockopt(fds[i], SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
		setsockopt(fds[i], SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
	}
	return true;
}

int os_socket(int domain)
{
	return close_on_exec(socket(domain, SOCK_STREAM, 0));
}

/* Unlike on Linux, the new socket has the listener's O_NONBLOCK. */
int os_accept(int listener)
{
	int fd = close_on_exec(accept(listener, NULL, NULL));

	if (fd >= 0)
		fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) & ~O_NONBLOCK);
	return fd;
}

bool os_step_in_directory(const char *dir, const char *name, socket_step *step, int sock)
{
	AUTO(close) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || pthread_fchdir_np(fd) < 0)
		return false;

	bool done = step(sock, name);
	int saved = errno;

	pthread_fchdir_np(-1);
	errno = saved;
	return done;
}

int os_unnamed_file(const char *dir)
{
	return posix_unnamed_file(dir);
}

int os_memory_file(void)
{
	const char *dir = getenv("TMPDIR");

	return posix_unnamed_file(dir && *dir ? dir : "/tmp");
}

static void close_all(void)
{
	long limit = MIN(sysconf(_SC_OPEN_MAX), 65536);

	for (int fd = 0; fd < limit; fd++)
		close(fd);
}

static void watch_over(pid_t watched, pid_t parent)
{
	struct kevent exits[2], first;

	close_all();
	EV_SET(&exits[0], watched, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);
	EV_SET(&exits[1], parent, EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);

	/* A process that has ended already is reported too, as an error. */
	if (kevent(kqueue(), exits, 2, &first, 1, NULL) == 1 && first.ident == (uintptr_t)parent &&
	    (!(first.flags & EV_ERROR) || first.data == ESRCH) && getppid() == watched)
		kill(watched, SIGKILL);
}

/* macOS has no parent-death signal, so a child of ours waits for either of us to end. */
void os_die_with_parent(void)
{
	pid_t self = getpid(), parent = getppid();

	if (fork() != 0)
		return;
	watch_over(self, parent);
	_exit(0);
}

int os_spawn_close_from(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attr, int first)
{
	short flags = 0;

	(void)actions;
	(void)first;
	posix_spawnattr_getflags(attr, &flags);
	return posix_spawnattr_setflags(attr, flags | POSIX_SPAWN_CLOEXEC_DEFAULT);
}

void os_return_memory(void)
{
}

void os_use_one_heap(void)
{
}

void os_start_writeback(int fd)
{
	(void)fd;
}

bool os_sync(int fd)
{
	return fcntl(fd, F_FULLFSYNC) == 0 || fsync(fd) == 0;
}

bool os_exchange(const char *a, const char *b)
{
	return renamex_np(a, b, RENAME_SWAP) == 0;
}

struct timespec os_stat_mtime(const struct stat *st)
{
	return st->st_mtimespec;
}

int os_glibc_version(void)
{
	return 0;
}

const char *os_hardware_accelerator(const char **why)
{
	int supported = 0;
	size_t size = sizeof(supported);

	if (sysctlbyname("kern.hv_support", &supported, &size, NULL, 0) == 0 && supported)
		return "hvf";
	*why = "this Mac does not offer the Hypervisor framework";
	return NULL;
}

char *os_cpu_identity(void)
{
	char brand[256] = "";
	size_t size = sizeof(brand) - 1;

	sysctlbyname("machdep.cpu.brand_string", brand, &size, NULL, 0);
	return xstrdup(brand);
}

static bool bind_again(int socket, const void *address, socklen_t len)
{
	return setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	       bind(socket, address, len) == 0;
}

/* Here one address can be bound beside a server on all of them, and then takes its clients. */
static bool is_free_everywhere(const struct sockaddr *address, socklen_t len)
{
	AUTO(close) int probe = os_socket(address->sa_family);
	const struct sockaddr_in v4 = {
		.sin_family = AF_INET,
		.sin_port = ((const struct sockaddr_in *)address)->sin_port,
	};
	const struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = v4.sin_port };

	return bind_again(probe, address->sa_family == AF_INET ? (const void *)&v4 : &v6, len) ||
	       errno != EADDRINUSE;
}

bool os_bind(int socket, const struct sockaddr *address, socklen_t len)
{
	if (is_free_everywhere(address, len))
		return bind_again(socket, address, len);
	errno = EADDRINUSE;
	return false;
}
