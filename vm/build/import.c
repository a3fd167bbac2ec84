#include "vm/build/import.h"

#include <ctype.h>
#include <fcntl.h>

#include "image/base.h"
#include "image/export.h"
#include "image/oci/oci.h"
#include "image/save.h"
#include "image/smolvm.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/build/import_disk.h"

#define SPOOL_CHUNK (256 * KIB)
#define MAX_NAME_STEM 40

enum source_kind {
	SOURCE_NONE,
	SOURCE_ARCHIVE,
	SOURCE_OCI_FOLDER,
	SOURCE_SMOLVM,
	SOURCE_REGISTRY,
};

struct source {
	enum source_kind kind;
	const char *text; /* as the user gave it */
	const char *shown;
	char *file; /* an absolute path that changes when the content does; NULL for a registry */
	int fd; /* an archive's, once it is open */
	struct oci_reference reference;
};

static void source_release(struct source *source)
{
	free(source->file);
	close_fd(&source->fd);
}
#define auto_source_release source_release

static bool classify_folder(struct source *source, const char *dir, struct err *err)
{
	AUTO(free) char *smolvm = path_join(dir, SMOLVM_MANIFEST);
	AUTO(free) char *layout = path_join(dir, "oci-layout");

	if (path_exists(smolvm)) {
		source->kind = SOURCE_SMOLVM;
		return (source->file = smolvm_root_disk(dir, err));
	}
	if (path_exists(layout)) {
		source->kind = SOURCE_OCI_FOLDER;
		source->file = path_join(dir, "index.json");
	}
	return true;
}

static bool classify(const struct store *store, struct source *source, const char *text,
		     struct err *err)
{
	AUTO(free) char *path = image_may_be_path(store, text) ? realpath(text, NULL) : NULL;
	struct stat st;

	*source = (struct source){ .text = text, .shown = text, .fd = -1 };
	if (!path || stat(path, &st) < 0) {
		if (oci_reference_parse(text, &source->reference))
			source->kind = SOURCE_REGISTRY;
	} else if (S_ISDIR(st.st_mode)) {
		return classify_folder(source, path, err);
	} else if (S_ISREG(st.st_mode)) {
		source->kind = SOURCE_ARCHIVE;
		source->file = take_ptr(&path);
	}
	return true;
}

/* Such as debian-13-1a2b3c4d. A file that changes gets a new image, since saves need the old. */
static char *name_for(const struct store *store, const struct source *source)
{
	const struct oci_reference *reference = &source->reference;
	AUTO(buf_release) struct buf key = { 0 };
	AUTO(buf_release) struct buf name = { 0 };
	struct stat st;

	if (source->file && stat(source->file, &st) == 0)
		buf_printf(&key, "%s %jd %jd.%ld", source->file, (intmax_t)st.st_size,
			   (intmax_t)st.st_mtime, os_stat_mtime(&st).tv_nsec);
	else
		buf_printf(&key, "%s/%s %s", reference->registry, reference->repository,
			   reference->version);

	AUTO(free) char *folder = source->file ? path_parent(source->file) : NULL;
	AUTO(free) char *stem =
		!folder ? xasprintf("%s-%s", path_name(reference->repository), reference->version)
			: xstrdup(path_name(source->kind == SOURCE_ARCHIVE ? source->file
									   : folder));

	for (const char *at = stem; *at && name.len < MAX_NAME_STEM; at++)
		if (isalnum((unsigned char)*at) || name.len)
			buf_add_byte(&name, isalnum((unsigned char)*at) || *at == '.' ? *at : '-');
	buf_printf(&name, "%s%.8s", name.len ? "-" : "", short_digest(key.data, key.len).text);
	return image_name_for_arch(store, name.data);
}

/* The archive is read twice, so what comes from a pipe is kept in a file. */
static int spool(int from, const char *name, const char *dir, struct err *err)
{
	if (!make_dirs(dir, err))
		return -1;

	AUTO(close) int file = os_unnamed_file(dir);
	AUTO(free) char *chunk = xmalloc(SPOOL_CHUNK);
	ssize_t got = 0;

	while (file >= 0 && (got = read_full(from, chunk, SPOOL_CHUNK)) > 0)
		if (!write_all(file, chunk, (size_t)got))
			break;
	if (file >= 0 && got == 0)
		return take_fd(&file);
	err_sys(err, errno, "cannot copy %s to %s", name, dir);
	return -1;
}

static int open_archive(const struct store *store, const char *path, const char *name,
			struct err *err)
{
	AUTO(close) int fd = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					      : open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0) {
		err_sys(err, errno, "cannot read %s", name);
		return -1;
	}
	if (S_ISDIR(st.st_mode) || isatty(fd)) {
		err_set(err, ERR_INVALID, "%s is not a tar archive", name);
		err_hint(err, "for a folder: tar -C FOLDER -c . | esq image import - --name NAME");
		return -1;
	}
	return S_ISREG(st.st_mode) ? take_fd(&fd) : spool(fd, name, store->state, err);
}

static bool load_container(struct draft *draft, const struct source *source, struct rootfs *rootfs,
			   struct err *err)
{
	const struct oci_image image = {
		.arch = store_arch(draft->store),
		.terms = draft->store->pull_terms,
		.scratch = draft->scratch,
		.layers = &rootfs->archives,
		.env = &draft->env,
		.user = &draft->user,
		.workdir = &draft->workdir,
	};
	bool loaded;

	*rootfs = (struct rootfs){ .name = source->shown, .layered = true };
	if (source->kind == SOURCE_REGISTRY)
		loaded = oci_pull(&image, &source->reference, err);
	else if (source->kind == SOURCE_OCI_FOLDER)
		loaded = oci_load_folder(&image, source->text, err);
	else
		loaded = oci_load_archive(&image, source->fd, source->shown, err);
	return loaded ? rootfs_survey(rootfs, err)
		      : err_wrap(err, "cannot import %s", source->shown);
}

static bool fill_from_smolvm(struct draft *draft, const struct source *source, struct err *err)
{
	AUTO(qemu_install_free) struct qemu_install *qemu =
		qemu_install_find(draft->store, store_arch(draft->store), err);

	return qemu && smolvm_convert(qemu, source->file, draft->disk, IMPORT_MODULES_ROOM, err) &&
	       import_disk_adopt(draft, err);
}

/* Layers are compressed, so their stated sizes say little. */
static bool check_terms(const struct pull_terms *terms, const struct rootfs *rootfs,
			struct err *err)
{
	return !terms || rootfs->disk_bytes <= terms->max_bytes ||
	       err_set(err, ERR_INVALID, "%s takes more than %s", rootfs->name,
		       format_size(terms->max_bytes).text);
}

static bool fill(struct draft *draft, void *context, struct err *err)
{
	const struct source *source = context;
	AUTO(rootfs_release) struct rootfs rootfs = { .name = source->shown };

	if (source->kind == SOURCE_SMOLVM)
		return fill_from_smolvm(draft, source, err);
	if (source->kind == SOURCE_ARCHIVE) {
		fdlist_add(&rootfs.archives, fcntl(source->fd, F_DUPFD_CLOEXEC, 0));
		if (!rootfs_survey(&rootfs, err))
			return false;
		if (!rootfs.holds_container)
			return import_disk_make(draft, &rootfs, NULL, err);
		rootfs_release(&rootfs);
	}
	return load_container(draft, source, &rootfs, err) &&
	       check_terms(draft->store->pull_terms, &rootfs, err) &&
	       import_disk_make(draft, &rootfs, NULL, err);
}

char *import_image(const struct store *store, const struct vm_options *options, const char *text,
		   const char *name, bool replace, struct err *err)
{
	AUTO(source_release) struct source source = { .fd = -1 };

	if (!streq(text, "-") && !classify(store, &source, text, err))
		return NULL;

	AUTO(free) char *own_name = source.kind == SOURCE_NONE ? NULL : name_for(store, &source);

	if (source.kind <= SOURCE_ARCHIVE) {
		source.kind = SOURCE_ARCHIVE;
		source.shown = streq(text, "-") ? "the standard input" : text;
		if ((source.fd = open_archive(store, text, source.shown, err)) < 0)
			return NULL;
	}

	bool is_export = source.fd >= 0 && export_detect(source.fd);

	if (is_export && options->init != INIT_AUTO) {
		err_set(err, ERR_INVALID, "an export keeps the init that it was made with");
		err_hint(err, "import it without --init, and give that when you start a VM");
		return NULL;
	}
	if (is_export)
		return export_import(
			store, &(struct import_request){ source.fd, source.shown, name, replace },
			err);
	if (!name && !own_name) {
		err_set(err, ERR_USAGE, "an image from a pipe needs a --name");
		return NULL;
	}

	const struct draft_plan plan = {
		.name = name ? name : own_name,
		.label = name ? name : text,
		.when_taken = replace ? TAKEN_REPLACE : TAKEN_REFUSE,
		.fill = fill,
		.context = &source,
		.own_init = options->init == INIT_IMAGE,
	};

	return draft_publish(store, options, &plan, err);
}

/* A name's digest is short, so a stranger's reference could be chosen to have a known one's. */
static bool check_origin(const struct store *store, const char *entry, const struct source *source,
			 struct err *err)
{
	const struct oci_reference *wanted = &source->reference;
	AUTO(image_close) struct image *image = image_open(store, entry, err);
	struct oci_reference found;

	if (!image || !oci_reference_parse(image->label, &found) ||
	    (streq(found.registry, wanted->registry) &&
	     streq(found.repository, wanted->repository) && streq(found.version, wanted->version)))
		return image;
	err_set(err, ERR_CONFLICT, "the place for %s holds an image from %s/%s", source->text,
		found.registry, found.repository);
	return err_hint(err, "remove that with `esq image rm %s`", path_name(entry));
}

static char *import_once(const struct store *store, const struct vm_options *options,
			 struct source *source, struct err *err)
{
	AUTO(free) char *name = name_for(store, source);
	AUTO(free) char *entry = base_imported_entry(store, name);
	const struct draft_plan plan = { name, source->text, TAKEN_KEEP, fill, source };

	if (path_exists(entry))
		return source->kind != SOURCE_REGISTRY || check_origin(store, entry, source, err)
			       ? take_ptr(&entry)
			       : NULL;
	if (source->kind == SOURCE_ARCHIVE &&
	    (source->fd = open_archive(store, source->file, source->shown, err)) < 0)
		return NULL;
	if (source->fd < 0 || !export_detect(source->fd))
		return draft_publish(store, options, &plan, err);
	err_set(err, ERR_INVALID, "%s is an export", source->text);
	err_hint(err, "add it first with `esq image import`");
	return NULL;
}

/* A container image's folder named ubuntu, say, comes before Quicksand's, as a save's would. */
static bool hides_published(const struct store *store, const char *name)
{
	AUTO(source_release) struct source source = { .fd = -1 };

	if (!name || !base_is_builtin(name) || base_is_reserved(name))
		return false;

	AUTO(free) char *imported = base_imported_entry(store, name);
	AUTO(free) char *save = save_find(name);

	return imported && !path_exists(imported) && !save &&
	       classify(store, &source, name, &(struct err){ 0 }) &&
	       (source.kind == SOURCE_OCI_FOLDER || source.kind == SOURCE_SMOLVM);
}

struct image *import_open(const struct store *store, const struct vm_options *options,
			  const char *name, struct err *err)
{
	AUTO(source_release) struct source source = { .fd = -1 };

	if (!hides_published(store, name)) {
		struct image *image = image_open(store, name, err);

		if (image || !name || base_is_builtin(name) || store->sha256.count ||
		    store->parents.count)
			return image;
	}

	/* The name of a save that fails to load must not be sent to a registry. */
	AUTO(free) char *save = image_may_be_path(store, name) ? save_find(name) : NULL;

	if (save || !classify(store, &source, name, err) || source.kind == SOURCE_NONE)
		return NULL;
	*err = (struct err){ 0 };

	AUTO(free) char *entry = import_once(store, options, &source, err);

	return entry ? image_open(store, entry, err) : NULL;
}
