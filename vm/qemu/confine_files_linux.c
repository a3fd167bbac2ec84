/* Landlock: QEMU opens its own installation, the system's libraries, and what it has open. */
#include "vm/qemu/confine_linux.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "util/files.h"
#include "util/text.h"

/* Stated here, because the headers of the machine that builds may be older than the kernel. */
enum {
	CALL_CREATE_RULESET = 444,
	CALL_ADD_RULE = 445,
	CALL_RESTRICT_SELF = 446,
	ASK_VERSION = 1,
	RULE_PATH_BENEATH = 1,
	SCOPE_ABSTRACT_SOCKETS = 1,
	SCOPE_SIGNALS = 2,
};

enum {
	MAY_EXECUTE = 1 << 0,
	MAY_WRITE = 1 << 1,
	MAY_READ = 1 << 2,
	MAY_LIST = 1 << 3,
	MAY_MAKE_DEVICES = 1 << 6 | 1 << 11,
	MAY_MAKE_SYMLINKS = 1 << 12,
	RIGHTS_OF_VERSION_1 = (1 << 13) - 1,
	MAY_REFER = 1 << 13, /* version 2 */
	MAY_TRUNCATE = 1 << 14, /* version 3 */
	MAY_USE = MAY_READ | MAY_LIST | MAY_EXECUTE,
	MAY_CHANGE = MAY_READ | MAY_WRITE | MAY_TRUNCATE,
};

struct ruleset_attributes {
	uint64_t files, network, scopes;
};

struct __attribute__((packed)) path_rule {
	uint64_t rights;
	int32_t fd;
};

struct ruleset {
	int fd;
	uint64_t known_rights;
};

static const char *const system_paths[] = {
	/* Programs and libraries */
	"/usr", "/lib", "/lib64", "/opt", "/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew",
	/* What those libraries read */
	"/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/localtime", "/etc/gnutls",
	"/etc/ld-musl-x86_64.path", "/etc/ld-musl-aarch64.path", "/etc/crypto-policies",
	"/dev/urandom",
	/* Facts about the machine */
	"/proc/self", "/proc/cpuinfo", "/proc/sys/crypto", "/proc/sys/vm", "/sys/devices/system",
	"/sys/kernel/mm", "/sys/module", NULL
};

int landlock_version(void)
{
	long version = syscall(CALL_CREATE_RULESET, NULL, 0, ASK_VERSION);

	return version > 0 ? (int)version : 0;
}

/* A rule that fails only leaves QEMU with less. A socket or a memory file takes and needs none. */
static void allow_fd(const struct ruleset *ruleset, int fd, uint64_t rights)
{
	struct path_rule rule = { rights & ruleset->known_rights, fd };
	struct stat st;

	if (fstat(fd, &st) < 0)
		return;
	if (!S_ISDIR(st.st_mode))
		rule.rights &= ~(uint64_t)MAY_LIST;
	syscall(CALL_ADD_RULE, ruleset->fd, RULE_PATH_BENEATH, &rule, 0);
}

/* O_PATH names a device without opening it. */
static void allow_path(const struct ruleset *ruleset, const char *path, uint64_t rights)
{
	AUTO(close) int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd >= 0)
		allow_fd(ruleset, fd, rights);
}

static void allow_use_in(const struct ruleset *ruleset, const char *dir, const char *const *names)
{
	for (; *names; names++) {
		AUTO(free) char *path = path_join(dir, *names);

		allow_path(ruleset, path, MAY_USE);
	}
}

/* Never the whole of its folder or prefix, which may be a home directory. */
static void allow_installation(const struct ruleset *ruleset, const char *program)
{
	AUTO(free) char *dir = path_parent(program);

	allow_path(ruleset, program, MAY_USE);
	allow_use_in(ruleset, dir, STRINGS("lib", "share/qemu", "qemu-bundle", "pc-bios"));
	if (streq(path_name(dir), "bin"))
		allow_use_in(ruleset, dir,
			     STRINGS("../lib", "../lib64", "../share/qemu", "../share/seabios"));
}

static void allow_search_path(const struct ruleset *ruleset, const char *variable)
{
	const char *value = getenv(variable);
	AUTO(free) char *dirs = xstrdup(value ? value : "");
	char *cursor;

	for (char *dir = strtok_r(dirs, ":", &cursor); dir; dir = strtok_r(NULL, ":", &cursor))
		if (dir[0] == '/')
			allow_path(ruleset, dir, MAY_USE);
}

static void allow_software(const struct ruleset *ruleset, const char *program)
{
	AUTO(free) char *real = realpath(program, NULL);

	for (const char *const *path = system_paths; *path; path++)
		allow_path(ruleset, *path, MAY_USE);
	allow_installation(ruleset, program);
	if (real && !streq(real, program))
		allow_installation(ruleset, real);
	allow_search_path(ruleset, "LD_LIBRARY_PATH");
	allow_search_path(ruleset, "QEMU_MODULE_DIR");
}

/* The file may be replaced while the VM runs, so its usual folders are allowed too. */
static void allow_resolver(const struct ruleset *ruleset)
{
	allow_path(ruleset, "/etc/resolv.conf", MAY_USE);
	allow_use_in(ruleset, "/run", STRINGS("systemd/resolve", "resolvconf"));

	/* Root could read passwords and keys in these. */
	if (geteuid())
		allow_use_in(ruleset, "/", STRINGS("etc", "run/NetworkManager"));
}

/* Opening /dev/fd/N counts as opening the file itself. */
static void allow_open_files(const struct ruleset *ruleset, int rewritten_fd)
{
	for (int fd = STDERR_FILENO + 1, flags; (flags = fcntl(fd, F_GETFL)) >= 0; fd++) {
		uint64_t rights = (flags & O_ACCMODE) == O_RDWR ? MAY_CHANGE : MAY_READ;

		if (fd != ruleset->fd)
			allow_fd(ruleset, fd, fd == rewritten_fd ? rights | MAY_WRITE : rights);
	}
}

/* The caller closes its descriptor, which is -1 after a failure. */
static struct ruleset new_ruleset(int version)
{
	const struct ruleset_attributes attributes = {
		.files = RIGHTS_OF_VERSION_1 | (version >= 2 ? MAY_REFER : 0) |
			 (version >= 3 ? MAY_TRUNCATE : 0),
		.scopes = version >= LANDLOCK_WITH_SCOPES ? SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS
							  : 0,
	};

	return (struct ruleset){
		(int)syscall(CALL_CREATE_RULESET, &attributes, sizeof(attributes), 0),
		attributes.files,
	};
}

bool landlock_apply(int version, const char *program, bool script, const struct grants *grants)
{
	const struct ruleset ruleset = new_ruleset(version);
	AUTO(close) int fd = ruleset.fd;

	if (fd < 0)
		return false;
	allow_open_files(&ruleset, grants->rewritten_fd);
	allow_path(&ruleset, "/dev/null", MAY_CHANGE);
	if (script)
		allow_path(&ruleset, "/", MAY_USE);
	else
		allow_software(&ruleset, program);
	if (grants->flags & GRANT_KVM)
		allow_path(&ruleset, "/dev/kvm", MAY_READ | MAY_WRITE);
	if (grants->flags & GRANT_NETWORK)
		allow_resolver(&ruleset);
	return syscall(CALL_RESTRICT_SELF, fd, 0) == 0;
}

bool landlock_apply_to_owner(int version, const char *home, const struct owner_needs *needs)
{
	const struct ruleset ruleset = new_ruleset(version);
	AUTO(close) int fd = ruleset.fd;

	if (fd < 0)
		return false;

	/* A symlink would lead the commands that open its log, or copy its files, elsewhere. */
	allow_path(&ruleset, home, ~(uint64_t)(MAY_EXECUTE | MAY_MAKE_DEVICES | MAY_MAKE_SYMLINKS));
	allow_path(&ruleset, "/dev/null", MAY_CHANGE);
	allow_software(&ruleset, needs->qemu);
	if (confine_is_script(needs->qemu))
		allow_path(&ruleset, "/", MAY_USE);
	for (size_t i = 0; i < needs->readable.count; i++)
		allow_path(&ruleset, needs->readable.items[i], MAY_USE);
	if (needs->rewritten)
		allow_path(&ruleset, needs->rewritten, MAY_READ | MAY_WRITE);
	if (needs->kvm)
		allow_path(&ruleset, "/dev/kvm", MAY_READ | MAY_WRITE);

	/* Landlock still keeps it from the memory and the files of processes that it did not start.
	 */
	allow_path(&ruleset, "/proc", MAY_READ | MAY_LIST);
	allow_path(&ruleset, "/proc/self/exe", MAY_USE);
	allow_resolver(&ruleset);
	allow_use_in(&ruleset, "/etc",
		     STRINGS("hosts", "host.conf", "nsswitch.conf", "gai.conf", "ssl/certs",
			     "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs",
			     "pki/tls/openssl.cnf", "pki/ca-trust", "ca-certificates"));
	allow_search_path(&ruleset, "SSL_CERT_FILE");
	allow_search_path(&ruleset, "SSL_CERT_DIR");
	return syscall(CALL_RESTRICT_SELF, fd, 0) == 0;
}
