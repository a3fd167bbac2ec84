#include "image/initramfs.h"

#include <limits.h>

#include "image/unpack.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_INITRD (512 * MIB)
#define MAX_UNPACKED ((int64_t)(2 * GIB))
#define MAX_MODULES 50000
#define MAX_MODULE (64 * MIB)
#define MAX_LOADED 99 /* their numbers have two digits */
#define CONSOLE_MAJOR 5
#define CONSOLE_MINOR 1

struct module {
	char *name;
	char *packed;
	size_t size;
	bool visited;
};

/* What matters of an initrd. */
struct initrd {
	const char *path;
	struct module *modules;
	size_t count;
	size_t total_bytes;
	struct buf dependencies; /* modules.dep */
};

struct output {
	struct archive *cpio;
	unsigned loaded;
	size_t bytes;
};

static void initrd_release(struct initrd *initrd)
{
	for (size_t i = 0; i < initrd->count; i++) {
		free(initrd->modules[i].name);
		free(initrd->modules[i].packed);
	}
	free(initrd->modules);
	buf_release(&initrd->dependencies);
}
#define auto_initrd_release initrd_release

/* "a/virtio-rng.ko.gz" gives "virtio_rng", the kernel's spelling. */
static char *module_name(const char *path, size_t len)
{
	size_t start = len;

	while (start > 0 && path[start - 1] != '/')
		start--;

	char *name = xstrndup(path + start, len - start);

	name[strcspn(name, ".")] = '\0';
	for (char *dash = strchr(name, '-'); dash; dash = strchr(dash, '-'))
		*dash = '_';
	return name;
}

static bool is_module(const char *path)
{
	return has_suffix(path, ".ko") || has_suffix(path, ".ko.gz") ||
	       has_suffix(path, ".ko.xz") || has_suffix(path, ".ko.zst");
}

static bool keep_member(struct initrd *initrd, struct archive *reader, const char *path,
			struct err *err)
{
	if (has_suffix(path, "/modules.dep")) {
		buf_truncate(&initrd->dependencies, 0);
		return unpack_member(reader, MAX_MODULE, &initrd->dependencies, initrd->path, err);
	}
	if (!is_module(path) || strlen(path) >= PATH_MAX)
		return true;
	if (initrd->count == MAX_MODULES)
		return err_set(err, ERR_INVALID, "%s has more than %d modules", initrd->path,
			       MAX_MODULES);

	AUTO(buf_release) struct buf packed = { 0 };

	if (!unpack_member(reader, MAX_INITRD - initrd->total_bytes, &packed, initrd->path, err))
		return false;
	initrd->total_bytes += packed.len;
	initrd->modules = xreallocarray(initrd->modules, initrd->count + 1, sizeof(struct module));
	initrd->modules[initrd->count++] = (struct module){
		.name = module_name(path, strlen(path)),
		.packed = memcpy(xmalloc(packed.len + 1), buf_str(&packed), packed.len),
		.size = packed.len,
	};
	return true;
}

/* Reads the cpio archive that rest starts with, and drops it from rest. */
static bool read_segment(struct initrd *initrd, struct buf *rest, struct err *err)
{
	AUTO(archive_read_free) struct archive *reader = unpack_reader(err);
	struct archive_entry *entry;
	int status;

	if (!reader || !unpack_knows(rest->data, rest->len, initrd->path, err))
		return false;
	archive_read_support_format_cpio(reader);
	if (archive_read_open_memory(reader, rest->data, rest->len) != ARCHIVE_OK)
		return unpack_error(reader, initrd->path, err);
	while ((status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK) {
		const char *path = archive_entry_pathname(entry);

		/* Even a member that is skipped has to be unpacked. */
		if (archive_entry_size(entry) > MAX_UNPACKED - archive_filter_bytes(reader, 0))
			return err_set(err, ERR_INVALID, "%s unpacks to more than %s", initrd->path,
				       format_size(MAX_UNPACKED).text);
		if (path && archive_entry_filetype(entry) == AE_IFREG &&
		    !keep_member(initrd, reader, path, err))
			return false;
	}
	if (status != ARCHIVE_EOF)
		return unpack_error(reader, initrd->path, err);

	/* Plain archives, such as microcode, may come first. A compressed one is the last. */
	bool plain = archive_filter_code(reader, 0) == ARCHIVE_FILTER_NONE;

	buf_consume(rest, plain ? (size_t)archive_filter_bytes(reader, 0) : rest->len);
	while (rest->len && !rest->data[0])
		buf_consume(rest, 1);
	return true;
}

static bool read_initrd(struct initrd *initrd, struct err *err)
{
	AUTO(buf_release) struct buf rest = { 0 };

	if (!read_file(initrd->path, MAX_INITRD, &rest, err))
		return false;
	do {
		if (!read_segment(initrd, &rest, err))
			return false;
	} while (rest.len);
	return true;
}

/* Each line of modules.dep is "PATH: PATH PATH...". */
static void list_dependencies(const struct initrd *initrd, const char *name, struct strlist *names)
{
	for (const char *at = buf_str(&initrd->dependencies); *at; at += strspn(at, "\n")) {
		size_t len = strcspn(at, ":\n");
		AUTO(free) char *subject = module_name(at, len);
		bool wanted = streq(subject, name);

		at += len;
		while (at += strspn(at, ": "), *at && *at != '\n') {
			len = strcspn(at, " \n");
			if (wanted && names->count < MAX_LOADED)
				strlist_add_owned(names, module_name(at, len));
			at += len;
		}
		if (wanted)
			return;
	}
}

static bool write_failed(struct archive *cpio, struct err *err)
{
	return err_sys(err, archive_errno(cpio), "cannot write the initramfs");
}

static bool add(struct archive *cpio, const char *path, mode_t mode, const void *data, size_t size,
		struct err *err)
{
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, path);
	archive_entry_set_mode(entry, mode);
	archive_entry_set_nlink(entry, 1);
	archive_entry_set_size(entry, (la_int64_t)size);
	if ((mode & AE_IFMT) == AE_IFCHR) {
		archive_entry_set_rdevmajor(entry, CONSOLE_MAJOR);
		archive_entry_set_rdevminor(entry, CONSOLE_MINOR);
	}
	if (archive_write_header(cpio, entry) != ARCHIVE_OK ||
	    (size && archive_write_data(cpio, data, size) != (la_ssize_t)size))
		return write_failed(cpio, err);
	return true;
}

static struct module *find_module(const struct initrd *initrd, const char *name)
{
	for (size_t i = 0; i < initrd->count; i++)
		if (streq(initrd->modules[i].name, name))
			return &initrd->modules[i];
	return NULL;
}

static bool add_module(struct output *out, const struct initrd *initrd, const char *name,
		       unsigned depth, struct err *err)
{
	struct module *module = find_module(initrd, name);
	AUTO(strlist_release) struct strlist needed = { 0 };

	if (!module || module->visited)
		return true;
	module->visited = true;
	if (out->loaded + depth >= MAX_LOADED)
		return err_set(err, ERR_INVALID, "%s needs more than %d modules loaded",
			       initrd->path, MAX_LOADED);
	list_dependencies(initrd, name, &needed);
	for (size_t i = 0; i < needed.count; i++)
		if (!add_module(out, initrd, needed.items[i], depth + 1, err))
			return false;

	AUTO(buf_release) struct buf plain = { 0 };
	AUTO(free) char *path = xasprintf("modules/%02u-%s.ko", out->loaded++, name);

	if (!unpack_bytes(module->packed, module->size, MIN(MAX_MODULE, MAX_INITRD - out->bytes),
			  &plain, path, err))
		return false;
	out->bytes += plain.len;
	return add(out->cpio, path, AE_IFREG | 0644, plain.data, plain.len, err);
}

bool initramfs_write(int fd, const struct image *image, const char *const *modules,
		     const void *agent, size_t agent_size, struct err *err)
{
	AUTO(initrd_release) struct initrd initrd = { .path = image->initrd };

	if (!read_initrd(&initrd, err))
		return false;

	AUTO(archive_write_free) struct archive *cpio = archive_write_new();
	struct output out = { .cpio = cpio };

	if (archive_write_set_format_cpio_newc(cpio) != ARCHIVE_OK ||
	    archive_write_open_fd(cpio, fd) != ARCHIVE_OK)
		return write_failed(cpio, err);
	if (!add(cpio, "dev", AE_IFDIR | 0755, NULL, 0, err) ||
	    !add(cpio, "dev/console", AE_IFCHR | 0600, NULL, 0, err) ||
	    !add(cpio, "init", AE_IFREG | 0755, agent, agent_size, err) ||
	    !add(cpio, "modules", AE_IFDIR | 0755, NULL, 0, err))
		return false;
	for (; *modules; modules++) {
		AUTO(free) char *name = module_name(*modules, strlen(*modules));

		if (!add_module(&out, &initrd, name, 0, err))
			return false;
	}
	return archive_write_close(cpio) == ARCHIVE_OK || write_failed(cpio, err);
}
