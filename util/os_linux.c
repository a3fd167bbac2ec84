#include "util/os_posix.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

#include "util/strlist.h"
#include "util/text.h"

DEFINE_AUTO(fclose, FILE *)

const char os_name[] = "linux";

const char *os_self_exec_path(void)
{
	return "/proc/self/exe";
}

void os_mend_process_name(void)
{
	char name[16] = "";

	if (prctl(PR_GET_NAME, name) == 0 && streq(name, "exe"))
		prctl(PR_SET_NAME, "esq");
}

char *os_self_path(void)
{
	static const char replaced[] = " (deleted)";
	char path[4096];
	ssize_t len = readlink(os_self_exec_path(), path, sizeof(path) - 1);

	if (len < 0)
		return NULL;
	path[len] = '\0';
	if (has_suffix(path, replaced) && access(path, F_OK) < 0)
		path[(size_t)len - strlen(replaced)] = '\0';
	return xstrdup(path);
}

bool os_pipe(int fds[2])
{
	return pipe2(fds, O_CLOEXEC) == 0;
}

bool os_socketpair(int fds[2])
{
	return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) == 0;
}

int os_socket(int domain)
{
	return socket(domain, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

int os_accept(int listener)
{
	return accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

bool os_step_in_directory(const char *dir, const char *name, socket_step *step, int sock)
{
	AUTO(close) int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return false;

	AUTO(free) char *path = xasprintf("/proc/self/fd/%d/%s", fd, name);

	return step(sock, path);
}

int os_unnamed_file(const char *dir)
{
	int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	return fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR) ? posix_unnamed_file(dir) : fd;
}

int os_memory_file(void)
{
	return memfd_create("esq", MFD_CLOEXEC);
}

void os_die_with_parent(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int os_spawn_close_from(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attr, int first)
{
	(void)attr;
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
	return posix_spawn_file_actions_addclosefrom_np(actions, first);
#else
	/* Ours are close-on-exec, so only those that esq itself inherited are passed on. */
	(void)actions;
	(void)first;
	return 0;
#endif
}

void os_return_memory(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}

void os_use_one_heap(void)
{
#ifdef __GLIBC__
	/* malloc_trim leaves the free end of each further heap in place. */
	mallopt(M_ARENA_MAX, 1);

	/* Under another allocator the first trim sets glibc's up, and two threads must not race to.
	 */
	malloc_trim(0);
#endif
}

void os_start_writeback(int fd)
{
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool os_sync(int fd)
{
	return fsync(fd) == 0;
}

bool os_exchange(const char *a, const char *b)
{
	return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
}

struct timespec os_stat_mtime(const struct stat *st)
{
	return st->st_mtim;
}

int os_glibc_version(void)
{
#ifdef __GLIBC__
	char *dot;
	long major = strtol(gnu_get_libc_version(), &dot, 10);

	return (int)(major * 100 + (*dot == '.' ? strtol(dot + 1, NULL, 10) : 0));
#else
	return 0;
#endif
}

/* The first CPU's lines of /proc/cpuinfo with one of these keys, each ending in a space. */
static char *cpu_facts(const char *const *keys)
{
	AUTO(fclose) FILE *file = fopen("/proc/cpuinfo", "re");
	AUTO(free) char *line = NULL;
	struct buf facts = { 0 };
	size_t size = 0;

	while (file && getline(&line, &size, file) > 1) {
		size_t key_len = strcspn(line, "\t:");

		for (const char *const *key = keys; *key; key++)
			if (strlen(*key) == key_len && skip_prefix(line, *key))
				buf_printf(&facts, "%.*s ", (int)strcspn(line, "\n"), line);
	}
	return buf_detach(&facts);
}

static bool cpu_may_virtualise(void)
{
#ifdef __x86_64__
	AUTO(free) char *flags = cpu_facts(STRINGS("flags"));

	return strstr(flags, " vmx ") || strstr(flags, " svm ");
#else
	return true;
#endif
}

const char *os_hardware_accelerator(const char **why)
{
	if (!cpu_may_virtualise()) {
		*why = "the CPU lists neither vmx nor svm";
		return NULL;
	}

	AUTO(close) int fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return "kvm";
	*why = errno == ENOENT   ? "there is no /dev/kvm"
	       : errno == EACCES ? "you may not open /dev/kvm; join the group that owns it"
				 : "/dev/kvm does not open";
	return NULL;
}

char *os_cpu_identity(void)
{
	return cpu_facts(STRINGS("vendor_id", "cpu family", "model", "model name", "stepping",
				 "flags", "Features", "CPU implementer", "CPU variant", "CPU part",
				 "CPU revision"));
}

bool os_bind(int socket, const struct sockaddr *address, socklen_t len)
{
	return setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
	       bind(socket, address, len) == 0;
}
