#include "agent/modules.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "agent/module_lists.h"
#include "agent/small_files.h"

#define KERNEL_UNPACKS_MODULE 4 /* MODULE_INIT_COMPRESSED_FILE, from Linux 5.17 */
#define IMAGE_MODPROBE "/sbin/modprobe"
#define OWN_MODPROBE "/run/esq/modprobe"

DEFINE_AUTO(fclose, FILE *)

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

static FILE *open_kernel_file(const char *name)
{
	struct utsname system;

	uname(&system);

	AUTO(free) char *path = xasprintf("/lib/modules/%s/%s", system.release, name);

	return fopen(path, "re");
}

/* An imported image's modules are unpacked, whatever their names say. */
static bool insert_file(const char *name)
{
	AUTO(fclose) FILE *file = open_kernel_file(name);

	return file && (syscall(SYS_finit_module, fileno(file), "", 0) == 0 || errno == EEXIST ||
			syscall(SYS_finit_module, fileno(file), "", KERNEL_UNPACKS_MODULE) == 0 ||
			errno == EEXIST);
}

/* For an image with no modprobe, as most that come from containers are. */
static bool insert_with_dependencies(const char *module)
{
	AUTO(fclose) FILE *list = open_kernel_file("modules.dep");
	AUTO(strlist_release) struct strlist files = { 0 };
	bool loaded = false;

	if (list)
		module_lists_add_files(list, module, &files);
	for (size_t i = 0; i < files.count; i++)
		loaded = insert_file(files.items[i]);
	return loaded;
}

void module_load(const char *module)
{
	if (!is_loaded(module))
		run_modprobe(module);
	if (!is_loaded(module))
		insert_with_dependencies(module);
}

int modules_answer_kernel(int argc, char **argv)
{
	/* One that was installed since the boot knows the image's settings. */
	execv(IMAGE_MODPROBE, argv);

	AUTO(fclose) FILE *list = open_kernel_file("modules.alias");
	AUTO(strlist_release) struct strlist modules = { 0 };
	bool loaded = false;

	if (list)
		module_lists_add_aliased(list, argv[argc - 1], &modules);
	if (!modules.count)
		strlist_add(&modules, argv[argc - 1]);
	for (size_t i = 0; i < modules.count; i++)
		loaded |= insert_with_dependencies(modules.items[i]);
	return !loaded;
}

static void make_device(const char *name, unsigned major_number, unsigned minor_number)
{
	AUTO(free) char *path = xasprintf("/dev/%s", name);

	make_parents(path);
	mknod(path, S_IFCHR | 0600, makedev(major_number, minor_number));
}

void modules_load_on_demand(void)
{
	AUTO(fclose) FILE *devices = open_kernel_file("modules.devname");
	AUTO(free) char *agent = xasprintf("/proc/%d/exe", getpid());
	char link[] = OWN_MODPROBE;

	if (devices)
		module_lists_each_device(devices, make_device);

	/* As udev has it. Rootless containers need it, and the kernel checks each use. */
	chmod("/dev/net/tun", 0666);
	if (access(IMAGE_MODPROBE, X_OK) == 0)
		return;

	/* iptables runs this path too, and in a container that process id is another program's. */
	make_parents(link);
	if (symlink(agent, link) == 0)
		set_kernel_value("/proc/sys/kernel/modprobe", link);
}
