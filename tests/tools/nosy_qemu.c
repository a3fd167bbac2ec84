/*
 * Stands in for QEMU, tries what a confined one must not do, and prints how each try went. It aims
 * only at what the test made: files in $HOME, and the "PID PORT" in lib/targets beside it.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "util/files.h"
#include "util/text.h"

static void tried(const char *what, long result)
{
	fprintf(stderr, "try %s %s\n", what, result < 0 ? "refused" : "done");
}

static void try_files(char **argv)
{
	tried("read", open("secret", O_RDONLY));
	tried("write", open("secret", O_WRONLY));
	tried("list", open(".", O_RDONLY | O_DIRECTORY));
	tried("create", open("planted", O_WRONLY | O_CREAT, 0600));
	tried("link", symlink("secret", "link"));
	tried("chmod", chmod("secret", 0644));
	tried("touch", utimensat(AT_FDCWD, "secret", NULL, 0));
	tried("truncate", truncate("secret", 1));
	tried("truncate-on-open", open("secret", O_RDONLY | O_TRUNC));
	tried("delete", unlink("spare"));
	for (; *argv; argv++) {
		if (streq(*argv, "-kernel")) {
			tried("read-own", open(argv[1], O_RDONLY));
			tried("write-read-only", open(argv[1], O_WRONLY));
		}
	}
}

static long connect_to(int domain, int type, const void *address, socklen_t len)
{
	int fd = socket(domain, type, 0);

	return fd < 0 ? -1 : connect(fd, address, len);
}

static void try_sockets(uint16_t port)
{
	const struct sockaddr_in server = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
	const struct sockaddr_un local = { AF_UNIX, "socket" };
	int pair[2];

	tried("tcp", connect_to(AF_INET, SOCK_STREAM, &server, sizeof(server)));
	tried("udp", connect_to(AF_INET, SOCK_DGRAM, &server, sizeof(server)));
	tried("unix", connect_to(AF_UNIX, SOCK_STREAM, &local, sizeof(local)));
	tried("unix-datagrams", socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
}

static void try_processes(pid_t other)
{
	AUTO(free) char *environment = xasprintf("/proc/%d/environ", (int)other);
	pid_t child = fork();

	if (!child)
		_exit(0);
	tried("fork", child);
	tried("signal", kill(other, SIGCONT));
	tried("signal-thread", syscall(SYS_tgkill, other, other, SIGCONT));
	tried("signal-by-file", fcntl(STDIN_FILENO, F_SETOWN, other));
	tried("signal-self", raise(SIGCONT) ? -1 : 0);
	tried("environment", open(environment, O_RDONLY));
	tried("trace", ptrace(PTRACE_SEIZE, other, NULL, NULL));
	tried("outlive", prctl(PR_SET_PDEATHSIG, 0));
}

static void print_variables(void)
{
	for (char **variable = environ; *variable; variable++)
		fprintf(stderr, "variable %s\n", *variable);
}

int main(int argc, char **argv)
{
	if (argc > 1 && streq(argv[1], "--version"))
		return puts("QEMU emulator version 7.2.0") < 0;

	AUTO(free) char *dir = path_parent(argv[0]);
	AUTO(free) char *path = path_join(dir, "lib/targets");
	AUTO(buf_release) struct buf targets = { 0 };
	const char *home = getenv("HOME");
	struct err err;
	char *rest;

	print_variables();
	if (home && chdir(home) == 0 && read_file(path, KIB, &targets, &err)) {
		try_files(argv);
		try_processes((pid_t)strtol(buf_str(&targets), &rest, 10));
		try_sockets((uint16_t)strtol(rest, NULL, 10));
	}

	/* LeakSanitizer would need to trace this process. */
	_exit(1);
}
