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
static bool link_other_javas(void)
{
	glob_t found = { 0 };
	bool any = false;

	for (const char *const *pattern =
		     STRINGS("/usr/lib/jvm/*", "/opt/*", "/opt/java/*", "/usr/local/*");
	     *pattern; pattern++)
		glob(*pattern, found.gl_pathc ? GLOB_APPEND : 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		AUTO(free) char *own = xasprintf("%s/lib/security/cacerts", found.gl_pathv[i]);
		AUTO(free) char *link = xasprintf("%s/lib/security/jssecacerts", found.gl_pathv[i]);
		AUTO(free) char *real = realpath(own, NULL);
		struct statfs fs;

		/* A mounted folder is the host's. */
		if (real && strcmp(real, SYSTEM_JAVA_STORE) != 0 && statfs(real, &fs) == 0 &&
		    fs.f_type == EXT4_SUPER_MAGIC)
			any |= symlink(GUEST_JAVA_STORE, link) == 0 || errno == EEXIST;
	}
	globfree(&found);
	return any;
}

static bool prepare(void)
{
	AUTO(buf_release) struct buf roots = { 0 };
	AUTO(buf_release) struct buf for_java = { 0 };

	for (const char *const *path = STRINGS(SYSTEM_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt",
					       "/etc/ssl/cert.pem");
	     *path && !read_whole(AT_FDCWD, *path, &roots);)
		path++;
	folders_move_to_memory();
	if (folders_in_memory(SYSTEM_STORE))
		(void)!symlink(LOCAL_CA, SYSTEM_STORE "/" GUEST_CA_HASH ".0");
	if (link_other_javas() && stores_add_to_java(&for_java, buf_str(&roots)) &&
	    !put(GUEST_JAVA_STORE, &for_java))
		return false;
	return put(GUEST_CA_BUNDLE, &roots) &&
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
	bool has_system = folders_in_memory(SYSTEM_STORE);
	const struct {
		const char *path;
		bool (*add)(const char *path, const char *pem);
		bool is_in_memory;
	} stores[] = {
		{ GUEST_CA_BUNDLE, add_to_bundle, true },
		{ GUEST_JAVA_STORE, add_to_java, true },
		{ SYSTEM_BUNDLE, add_to_bundle, has_system && !is_symlink(SYSTEM_BUNDLE) },
		{ SYSTEM_JAVA_STORE, add_to_java,
		  has_system && folders_in_memory(SYSTEM_JAVA_STORE) },
		{ LOCAL_CA, add_to_bundle, folders_in_memory(LOCAL_CERTIFICATES) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(stores); i++)
		if (stores[i].is_in_memory && ((had_another && !remove_from(stores[i].path)) ||
					       !stores[i].add(stores[i].path, pem)))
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
