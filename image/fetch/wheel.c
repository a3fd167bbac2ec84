#include "image/fetch/wheel.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/file.h>

#include "image/fetch/download.h"
#include "image/fetch/first_use.h"
#include "image/fetch/index.h"
#include "image/unpack.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_UNPACKED (8 * GIB)
#define MAX_VERSION 32
#define PART_SUFFIX ".whl.part"

static const struct wheel known_wheels[] = {
	{ WHEEL_QEMU, "0.5.12", "linux", "x86_64", "manylinux_2_38_x86_64", 15904653,
	  "5a63f03c67fd9fa2343a6b81a0b60af0aab5465f926add8a96e1a845882ab308" },
	{ WHEEL_QEMU, "0.5.12", "linux", "aarch64", "manylinux_2_38_aarch64", 16292585,
	  "e78eb70b81cf302563a21549ce5ee63d90ee612a18262c76a6203b40e42be029" },
	{ WHEEL_QEMU, "0.5.12", "macos", "aarch64", "macosx_11_0_arm64", 14560069,
	  "4e5076001cc09d9c4dbebb28cbe3af52ead4e8728685fe87c7e1a3358d1edf2b" },
	{ WHEEL_ALPINE, "0.10.1", "linux", "x86_64", "manylinux_2_17_x86_64", 85618482,
	  "d8ec6d51e0cdca447127bf4fb0855f7972848fc3533761092a7c4a42af8313cd" },
	{ WHEEL_ALPINE, "0.10.1", "linux", "aarch64", "manylinux_2_17_aarch64", 82076292,
	  "824b46d4d429395fc7d2bd8f3452de3d4c1294bb487913964239865c3518bae6" },
	{ WHEEL_ALPINE, "0.10.1", "macos", "aarch64", "macosx_11_0_arm64", 82076288,
	  "1d11974647b4d519186593b63b4ed16fee15c02e7f1e064c0f54d16649d30724" },
	{ WHEEL_ALPINE, "0.10.1", "macos", "x86_64", "macosx_10_13_x86_64", 85618480,
	  "0c417712749a082b774e0daf4df426b20f87ab0685bd122eda8574a808744cba" },
};

const struct wheel *wheel_find(const char *package, const struct arch *arch)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_wheels); i++)
		if (streq(known_wheels[i].package, package) && streq(known_wheels[i].os, os_name) &&
		    streq(known_wheels[i].arch, arch->name))
			return &known_wheels[i];
	return NULL;
}

struct wheel wheel_like(const struct wheel *wheel, const char *package, const char *version)
{
	if (streq(package, wheel->package) && streq(version, wheel->version))
		return *wheel;
	return (struct wheel){ package, version, wheel->os, wheel->arch, wheel->tag };
}

bool wheel_version_is_valid(const char *version)
{
	size_t len = strspn(version, "0123456789.abcr");

	return !version[len] && len <= MAX_VERSION && isdigit((unsigned char)version[0]);
}

char *wheel_entry(const struct store *store, const struct wheel *wheel)
{
	return xasprintf("%s/wheels/%s-%s-%s", store->cache, wheel->package, wheel->version,
			 wheel->tag);
}

bool wheel_owns_entry(const char *entry)
{
	const char *name = path_name(entry);

	return !has_suffix(name, PART_SUFFIX) && skip_prefix(name, WHEEL_PREFIX);
}

bool wheel_is_known_entry(const struct store *store, const char *entry)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_wheels); i++) {
		AUTO(free) char *path = wheel_entry(store, &known_wheels[i]);

		if (streq(path, entry))
			return true;
	}
	return false;
}

char *wheel_module(const struct wheel *wheel)
{
	char *name = xstrdup(wheel->package);

	for (char *dash = strchr(name, '-'); dash; dash = strchr(dash, '-'))
		*dash = '_';
	return name;
}

char *wheel_file_name(const struct wheel *wheel)
{
	AUTO(free) char *module = wheel_module(wheel);

	return xasprintf("%s-%s-py3-none-%s.whl", module, wheel->version, wheel->tag);
}

/* The others are too large for PyPI, which has them without their images. */
static bool is_on_pypi(const struct wheel *wheel)
{
	return streq(wheel->package, WHEEL_QEMU) || streq(wheel->package, WHEEL_ALPINE);
}

/* NULL if nothing on this machine says what it must be. */
static const char *known_hash(const struct wheel *wheel, const struct wheel_hash *hash)
{
	if (wheel->sha256)
		return wheel->sha256;
	return hash->given ? hash->given : hash->recorded.hex[0] ? hash->recorded.hex : NULL;
}

static bool note_hash(const char *path, const char *verified, struct wheel_hash *hash,
		      struct err *err)
{
	if (!verified)
		return sha256_file(path, &hash->found, err);
	snprintf(hash->found.hex, sizeof(hash->found.hex), "%s", verified);
	return true;
}

static bool explain_change(const struct wheel *wheel, const struct wheel_hash *hash,
			   struct err *err)
{
	if (err->kind != ERR_INVALID || !hash->recorded.hex[0] || hash->given)
		return false;
	err_wrap(err, "%s %s has changed since its first use", wheel->package, wheel->version);
	return err_hint(err,
			"find out why, since a release should never change; to accept it, give the "
			"new hash: --sha256 %s=HASH",
			wheel->package);
}

static bool check_local(const struct store *store, const struct wheel *wheel, const char *path,
			struct wheel_hash *hash, struct err *err)
{
	const char *expected = known_hash(wheel, hash);

	if (!path_exists(path)) {
		AUTO(free) char *index = url_without_secrets(store->quicksand_index);

		err_set(err, ERR_NOT_FOUND, "cannot find %s", path);
		return err_hint(err,
				"on a machine that is online, run: "
				"pip download --no-deps --platform %s %s==%s%s%s",
				wheel->tag, wheel->package, wheel->version,
				is_on_pypi(wheel) ? "" : " --index-url ",
				is_on_pypi(wheel) ? "" : index);
	}
	if (expected && !sha256_verify(path, expected, path, err))
		return explain_change(wheel, hash, err);
	return note_hash(path, expected, hash, err);
}

static char *find_url(const struct store *store, const struct wheel *wheel, struct err *err)
{
	const char *index = is_on_pypi(wheel) ? store->index_url : store->quicksand_index;
	AUTO(free) char *file = wheel_file_name(wheel);
	char *url = index_find_file(index, wheel->package, file, err);

	if (!url && err->kind == ERR_NOT_FOUND && !wheel->sha256)
		err_hint(err, "`pip index versions %s` lists the releases%s", wheel->package,
			 is_on_pypi(wheel) ? "" : "; --quicksand-index names another index");
	return url;
}

static bool fetch(const struct store *store, const struct wheel *wheel, const char *part,
		  struct wheel_hash *hash, struct err *err)
{
	AUTO(free) char *url = find_url(store, wheel, err);

	if (!url)
		return false;

	const char *known = known_hash(wheel, hash);
	const struct download download = {
		.url = url,
		.label = wheel->package,
		.size = wheel->size,
		.sha256 = known ? known : index_link_sha256(url),
	};

	if (!download.sha256 && is_on_pypi(wheel)) {
		AUTO(free) char *file = wheel_file_name(wheel);

		err_set(err, ERR_INVALID, "the index gives no SHA-256 for %s", file);
		return err_hint(err,
				"give it with --sha256, or download the file yourself and name "
				"its folder with --wheel-dir");
	}
	if (!download.sha256 && url_is_https(store->quicksand_index) && !url_is_https(url)) {
		err_set(err, ERR_INVALID, "the index links %s to an address that is not HTTPS",
			wheel->package);
		return err_hint(err, "give its hash: --sha256 %s=HASH", wheel->package);
	}
	report_note("downloading %s %s", wheel->package, wheel->version);
	if (!download_file(&download, part, err))
		return explain_change(wheel, hash, err);
	return note_hash(part, download.sha256, hash, err);
}

static bool unpack_download(const struct store *store, const struct wheel *wheel,
			    const char *prefix, const char *dir, struct wheel_hash *hash,
			    struct err *err)
{
	AUTO(free) char *entry = wheel_entry(store, wheel);
	AUTO(free) char *part = xasprintf("%s" PART_SUFFIX, entry);
	AUTO(close) int lock = lock_file(part, LOCK_EX, err);

	if (lock < 0)
		return false;

	bool done = fetch(store, wheel, part, hash, err) &&
		    unpack_zip(part, prefix, dir, MAX_UNPACKED, err);
	bool network_failed = !done && err->kind != ERR_INVALID && !err->sys_errno;
	struct stat st;

	if (!network_failed || (fstat(lock, &st) == 0 && st.st_size == 0))
		unlink(part);
	if (network_failed && !err->hint[0])
		err_hint(err,
			 "check the network and https_proxy, name another index with %s, or work "
			 "offline with --wheel-dir",
			 is_on_pypi(wheel) ? "--index-url" : "--quicksand-index");
	if (!done && err->kind == ERR_INVALID && !err->hint[0])
		err_hint(err, "nothing of the download was kept; try again");
	return done;
}

bool wheel_unpack_image(const struct store *store, const struct wheel *wheel, const char *prefix,
			const char *dir, struct wheel_hash *hash, struct err *err)
{
	AUTO(free) char *file = wheel_file_name(wheel);

	if (wheel->sha256 && hash->given && !streq(wheel->sha256, hash->given))
		return err_set(err, ERR_INVALID, "%s %s has the SHA-256 %s, not %s", wheel->package,
			       wheel->version, wheel->sha256, hash->given);
	if (!is_on_pypi(wheel) && !hash->given &&
	    !first_use_recall(store, file, &hash->recorded, err))
		return false;
	if (!store->wheel_dir)
		return unpack_download(store, wheel, prefix, dir, hash, err);

	AUTO(free) char *path = path_join(store->wheel_dir, file);

	return check_local(store, wheel, path, hash, err) &&
	       unpack_zip(path, prefix, dir, MAX_UNPACKED, err);
}

bool wheel_unpack(const struct store *store, const struct wheel *wheel, const char *prefix,
		  const char *dir, struct err *err)
{
	return wheel_unpack_image(store, wheel, prefix, dir, &(struct wheel_hash){ 0 }, err);
}

bool wheel_remember(const struct store *store, const struct wheel *wheel,
		    const struct wheel_hash *hash, struct err *err)
{
	AUTO(free) char *file = wheel_file_name(wheel);

	if (is_on_pypi(wheel) || hash->recorded.hex[0])
		return true;
	if (!first_use_record(store, file, hash->found.hex, err))
		return false;
	if (!hash->given)
		report_note("esq has no hash to check %s %s against. It recorded the SHA-256 %s, "
			    "and will refuse any other",
			    wheel->package, wheel->version, hash->found.hex);
	return true;
}

uint64_t wheel_sweep_downloads(const struct store *store)
{
	AUTO(free) char *dir = path_join(store->cache, "wheels");
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct err ignored = { 0 };
	uint64_t freed = 0;

	store_list(dir, &paths, &ignored);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (!has_suffix(path, PART_SUFFIX) || !skip_prefix(path_name(path), WHEEL_PREFIX))
			continue;

		AUTO(close) int lock = lock_file(path, LOCK_EX | LOCK_NB, &ignored);
		uint64_t size = tree_size(path);

		if (lock >= 0 && unlink(path) == 0)
			freed += size;
	}
	return freed;
}
