#include "image/smolvm.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "image/qcow2.h"
#include "util/bytes.h"
#include "util/child.h"
#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

#define MAX_MANIFEST MIB
#define QCOW2_BACKING_NAME_AT 8

char *smolvm_root_disk(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, SMOLVM_MANIFEST);
	AUTO(cJSON_Delete) cJSON *manifest = json_read_file(path, MAX_MANIFEST, err);
	const char *name = json_string(json_get(manifest, "rootfs"));
	struct stat st;

	if (!manifest)
		return NULL;

	AUTO(free) char *disk = !name ? NULL : *name == '/' ? xstrdup(name) : path_join(dir, name);

	if (disk && stat(disk, &st) == 0 && S_ISREG(st.st_mode))
		return take_ptr(&disk);
	err_set(err, ERR_INVALID, "%s: \"rootfs\" does not name a file", path);
	return NULL;
}

/* qemu-img would read whichever files the header names. */
static bool check_stands_alone(const char *path, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint8_t backing[8];
	uint64_t size;

	if (fd < 0 || pread(fd, backing, sizeof(backing), QCOW2_BACKING_NAME_AT) < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!qcow2_inspect(fd, &size, err))
		return err_wrap(err, "%s", path);
	if (!load_be64(backing))
		return true;
	err_set(err, ERR_INVALID, "%s lies over another file", path);
	return err_hint(err, "if you trust it, flatten it with `qemu-img convert`");
}

bool smolvm_convert(const struct qemu_install *qemu, const char *root_disk, const char *to,
		    uint64_t spare_bytes, struct err *err)
{
	const char *const *env = strlist_vector(&qemu->env);
	const char *program = qemu->img_program;
	bool is_qcow2 = has_suffix(root_disk, ".qcow2");
	AUTO(free) char *more = xasprintf("+%" PRIu64, spare_bytes);

	if (!program) {
		err_set(err, ERR_NOT_FOUND, "cannot find qemu-img");
		return err_hint(err, "install qemu-utils");
	}
	return (!is_qcow2 || check_stands_alone(root_disk, err)) &&
	       child_run(STRINGS(program, "convert", "-f", is_qcow2 ? "qcow2" : "raw", "-O",
				 "qcow2", root_disk, to),
			 env, NULL, err) &&
	       child_run(STRINGS(program, "resize", "-f", "qcow2", to, more), env, NULL, err);
}
