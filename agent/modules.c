#include "agent/modules.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "util/mem.h"

#define KERNEL_UNPACKS_MODULE 4 /* MODULE_INIT_COMPRESSED_FILE, from Linux 5.17 */

static bool is_loaded(const char *module)
{
	AUTO(free) char *path = xasprintf("/sys/module/%s", module);

	return access(path, F_OK) == 0;
}

static void run_modprobe(const char *module)
{
	pid_t pid = fork();

	if (pid == 0) {
		setenv("PATH", "/usr/sbin:/sbin:/usr/bin:/bin", 1);
		close(STDERR_FILENO);
		execlp("modprobe", "modprobe", module, NULL);
		_exit(127);
	}
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

/* Whether a line of modules.dep is about the module. A file may have - for the _ in its name. */
static bool describes(const char *line, const char *module)
{
	const char *name = line + strcspn(line, ":");

	while (name > line && name[-1] != '/')
		name--;
	for (; *module; module++, name++)
		if (*name != *module && !(*name == '-' && *module == '_'))
			return false;
	return *name == '.';
}

/* An imported image's modules are unpacked, whatever their names say. */
static void insert_file(int folder, const char *path)
{
	AUTO(close) int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);

	if (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST)
		syscall(SYS_finit_module, fd, "", KERNEL_UNPACKS_MODULE);
}

/* The line is "PATH: PATH PATH...", and each file needs only those after it. */
static void insert_backwards(int folder, char *line)
{
	line[strcspn(line, "\n")] = '\0';
	for (char *space; (space = strrchr(line, ' ')); *space = '\0')
		insert_file(folder, space + 1);
	line[strcspn(line, ":")] = '\0';
	insert_file(folder, line);
}

/* For an image with no modprobe, as most that come from containers are. */
static void insert_with_dependencies(const char *module)
{
	struct utsname system;

	uname(&system);

	AUTO(free) char *path = xasprintf("/lib/modules/%s", system.release);
	AUTO(close) int folder = open(path, O_RDONLY | O_CLOEXEC);
	FILE *list = fdopen(openat(folder, "modules.dep", O_RDONLY | O_CLOEXEC), "r");
	AUTO(free) char *line = NULL;
	size_t room = 0;

	if (!list)
		return;
	while (getline(&line, &room, list) > 0)
		if (describes(line, module))
			insert_backwards(folder, line);
	fclose(list);
}

void module_load(const char *module)
{
	if (!is_loaded(module))
		run_modprobe(module);
	if (!is_loaded(module))
		insert_with_dependencies(module);
}
