#include "vm/qemu/boot_file.h"

#include <fcntl.h>

#include "util/files.h"
#include "util/text.h"

static bool reopens_at_start(int fd)
{
	AUTO(free) char *path = xasprintf("/dev/fd/%d", fd);
	AUTO(close) int again = open(path, O_RDONLY | O_CLOEXEC);

	return lseek(fd, 0, SEEK_END) > 0 && lseek(again, 0, SEEK_CUR) == 0;
}

static const char *make_copy(struct boot_files *files, int fd, struct err *err)
{
	const char *chosen = getenv("TMPDIR");
	const char *dir = chosen && *chosen == '/' ? chosen : "/tmp";
	AUTO(free) char *path = path_join(dir, "esq-boot-XXXXXX");
	AUTO(close) int copy = mkostemp(path, O_CLOEXEC);

	if (copy < 0) {
		err_sys(err, errno, "cannot make a file in %s", dir);
		return NULL;
	}
	strlist_add(&files->copies, path);
	if (!copy_sparse(fd, copy, (uint64_t)lseek(fd, 0, SEEK_END), err))
		return NULL;
	return files->copies.items[files->copies.count - 1];
}

bool boot_files_add(struct boot_files *files, struct qemu_command *command, const char *option,
		    int fd, struct err *err)
{
	strlist_add(&command->args, option);
	if (reopens_at_start(fd)) {
		strlist_printf(&command->args, "/dev/fd/%d", qemu_command_add_fd(command, fd));
		return true;
	}

	const char *copy = make_copy(files, fd, err);

	if (copy)
		strlist_add(&command->args, copy);
	return copy;
}

void boot_files_remove(struct boot_files *files)
{
	for (size_t i = 0; i < files->copies.count; i++)
		unlink(files->copies.items[i]);
	strlist_release(&files->copies);
}
