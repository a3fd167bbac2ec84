#include "agent/trust/task.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>

#include "agent/small_files.h"
#include "agent/trust/folders.h"
#include "agent/trust/stores.h"
#include "mux/guest_network.h"
#include "util/strlist.h"

#define SYSTEM_BUNDLE SYSTEM_STORE "/ca-certificates.crt"
#define SYSTEM_JAVA_STORE SYSTEM_STORE "/java/cacerts"
#define JAVA_COPIES GUEST_PROXY_DIR "/java"
#define auto_globfree globfree
#define LOCAL_CA LOCAL_CERTIFICATES "/" CA_FILE_NAME ".crt"

/* Through a rename, since a restored program may be reading the old file. */
static bool put(const char *path, const struct buf *content)
{
	if (replace_file(path, content, 0644))
		return true;
	perror(path);
	return false;
}

static bool put_text(const char *path, const char *text)
{
	return put(path, &(struct buf){ (char *)text, strlen(text) });
}

/*
 * A Java that is not the distribution's has a store of its own, but prefers a file of this name
 * beside it. Where the link leads nowhere, as in a save, Java passes over it.
 */
static bool link_java(const char *folder, const char *roots)
{
	AUTO(free) char *own = xasprintf("%s/cacerts", folder);
	AUTO(free) char *link = xasprintf("%s/jssecacerts", folder);
	AUTO(free) char *copy = xasprintf(JAVA_COPIES "%s", folder);
	AUTO(free) char *real = realpath(own, NULL);
	AUTO(buf_release) struct buf store = { 0 };
	struct statfs fs;

	for (char *slash = copy + strlen(JAVA_COPIES); (slash = strchr(slash, '/'));)
		*slash = '-';

	/* A mounted folder is the host's. */
	if (!real || strcmp(real, SYSTEM_JAVA_STORE) == 0 || statfs(folder, &fs) < 0 ||
	    fs.f_type != EXT4_SUPER_MAGIC || (symlink(copy, link) < 0 && errno != EEXIST))
		return true;
	if (!read_whole(AT_FDCWD, own, &store) || !stores_add_to_java(&store, "")) {
		buf_truncate(&store, 0);
		stores_add_to_java(&store, roots);
	}
	return put(copy, &store);
}

static bool link_javas(const char *roots)
{
	AUTO(globfree) glob_t found = { 0 };

	for (const char *const *home = STRINGS("/usr/lib/jvm/*", "/usr/lib/jvm/*/jre", "/opt/*",
					       "/opt/java/*", "/opt/java/*/jre", "/usr/local/*");
	     *home; home++) {
		AUTO(free) char *pattern = xasprintf("%s/lib/security", *home);

		glob(pattern, found.gl_pathc ? GLOB_APPEND : 0, NULL, &found);
	}
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (!link_java(found.gl_pathv[i], roots))
			return false;
	return true;
}

static bool prepare(void)
{
	AUTO(buf_release) struct buf roots = { 0 };

	for (const char *const *path = STRINGS(SYSTEM_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt",
					       "/etc/ssl/cert.pem");
	     *path && !read_whole(AT_FDCWD, *path, &roots);)
		path++;
	folders_move_to_memory();
	if (folders_in_memory(SYSTEM_STORE)) {
		(void)!symlink(LOCAL_CA, SYSTEM_STORE "/" GUEST_CA_HASH ".0");

		/* A Java that is installed later fills its store from the names that end so. */
		(void)!symlink(LOCAL_CA, SYSTEM_STORE "/" CA_FILE_NAME ".pem");
	}
	return link_javas(buf_str(&roots)) && put(GUEST_CA_BUNDLE, &roots) &&
	       put_text(GUEST_APT_CONFIG, "Acquire::https::CaInfo \"" GUEST_CA_BUNDLE "\";\n") &&
	       put_text(GUEST_WGET_CONFIG, "ca_certificate = " GUEST_CA_BUNDLE "\n");
}

/* It may lead to a disk or to the host. */
static bool is_symlink(const char *path)
{
	return readlink(path, &(char){ 0 }, 1) >= 0;
}

static bool add_to_bundle(const char *path, const char *pem)
{
	AUTO(close) int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
	char last = '\n';

	(void)!pread(fd, &last, 1, MAX(lseek(fd, 0, SEEK_END) - 1, 0));
	if (dprintf(fd, "%s%s", last == '\n' ? "" : "\n", pem) >= 0)
		return true;
	perror(path);
	return false;
}

static bool add_to_java(const char *path, const char *pem)
{
	AUTO(buf_release) struct buf content = { 0 };

	return !read_whole(AT_FDCWD, path, &content) || !stores_add_to_java(&content, pem) ||
	       put(path, &content);
}

static bool remove_from(const char *path)
{
	AUTO(buf_release) struct buf content = { 0 };

	return !read_whole(AT_FDCWD, path, &content) || !stores_remove_proxy_ca(&content) ||
	       put(path, &content);
}

static bool trust(const char *pem, bool had_another)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	AUTO(globfree) glob_t copies = { 0 };
	bool has_system = folders_in_memory(SYSTEM_STORE);

	strlist_add(&paths, GUEST_CA_BUNDLE);
	if (has_system && !is_symlink(SYSTEM_BUNDLE))
		strlist_add(&paths, SYSTEM_BUNDLE);
	if (folders_in_memory(LOCAL_CERTIFICATES))
		strlist_add(&paths, LOCAL_CA);

	size_t bundles = paths.count;

	if (has_system && folders_in_memory(SYSTEM_JAVA_STORE))
		strlist_add(&paths, SYSTEM_JAVA_STORE);
	if (glob(JAVA_COPIES "-*", 0, NULL, &copies) == 0)
		strlist_add_all(&paths, (const char *const *)copies.gl_pathv);
	for (size_t i = 0; i < paths.count; i++)
		if ((had_another && !remove_from(paths.items[i])) ||
		    !(i < bundles ? add_to_bundle : add_to_java)(paths.items[i], pem))
			return false;
	return true;
}

int trust_ca_task(int argc, char **argv)
{
	AUTO(buf_release) struct buf old = { 0 };

	if (argc != 2 || (!read_whole(AT_FDCWD, GUEST_CA, &old) && !prepare()))
		return 1;
	if (old.len && strcmp(old.data, argv[1]) == 0)
		return 0;
	return !((!*argv[1] || trust(argv[1], old.len)) && put_text(GUEST_CA, argv[1]));
}
