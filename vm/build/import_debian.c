/*
 * Debian from its mirror alone. The host unpacks the base system's files, which is enough to run
 * apt and dpkg; in a VM they then install those packages properly, and the rest.
 */
#include "vm/build/import.h"

#include "image/debian/base.h"
#include "image/save.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/debian_setup.h"
#include "vm/build/import_disk.h"
#include "vm/build/setup.h"

#define DEFAULT_MIRROR "https://deb.debian.org/debian"
#define ROOM_BYTES (4 * (uint64_t)GIB)

/* $1 is the script to run inside. What apt downloads stays on the helper's disk. */
static const char enter[] = "cd " IMPORT_ROOT "\n"
			    "system='proc sys dev run'\n"
			    "caches='var/cache/apt var/lib/apt/lists'\n"
			    "mkdir -p $system $caches\n"
			    "for dir in $system; do mount --bind /$dir $dir; done\n"
			    "for dir in $caches; do\n"
			    "  mkdir -p /$dir\n"
			    "  mount --bind /$dir $dir\n"
			    "done\n"
			    "script=$1\n"
			    "shift\n"
			    "chroot . /bin/sh -ec \"$script\" sh \"$@\"\n"
			    "umount $system $caches\n";

/* $1 is apt's sources, $2 the base packages, $3 the others. */
static const char install[] =
	"printf '%s' \"$1\" >/etc/apt/sources.list\n"
	"printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d\n"
	"chmod +x /usr/sbin/policy-rc.d\n"
	"printf 'path-exclude /usr/share/%s/*\\n' doc info locale man >/etc/dpkg/dpkg.cfg.d/lean\n"
	"echo 'path-include /usr/share/doc/*/copyright' >>/etc/dpkg/dpkg.cfg.d/lean\n"
	"rm -rf /usr/share/doc/* /usr/share/info/* /usr/share/locale/* /usr/share/man/*/*\n"
	"mkdir -p /var/lib/dpkg /var/cache/apt/base /var/log/apt\n"
	": >/var/lib/dpkg/status\n"
	"apt='apt-get -qy -o APT::Sandbox::User=root -o APT::Cmd::Pattern-Only=true'\n"
	"$apt -o Acquire::Languages=none -o APT::Update::Error-Mode=any update\n"
	"cd /var/cache/apt/base\n"
	"$apt download $2\n"
	"dpkg --force-depends --force-unsafe-io --install base-passwd_*.deb 2>/dev/null\n"
	"dpkg --force-depends --force-unsafe-io --force-confnew --unpack *.deb 2>/dev/null\n"
	"dpkg --force-depends --force-confnew --configure mawk libc6 2>/dev/null\n"
	"dpkg --force-confnew --configure -a\n"
	"$apt -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io "
	"install --no-install-recommends $3\n"
	"rm /usr/sbin/policy-rc.d\n" DEBIAN_ADD_AGENT
	"printf '127.0.0.1 localhost esq\\n::1 localhost\\n' >/etc/hosts\n";

/*
 * There is no init system to start the daemon, so the first `docker` command does. dockerd gives
 * containerd a few seconds, which a busy emulator can miss; a second try has less to translate.
 */
const char debian_docker_wrapper[] =
	"#!/bin/sh\n"
	"run=/run/user/$(id -u)\n"
	"daemon='/usr/share/docker.io/contrib/dockerd-rootless.sh'\n"
	"if [ \"$(id -u)\" = 0 ]; then\n"
	"  run=/run daemon=dockerd\n"
	"fi\n"
	"[ -z \"${DOCKER_HOST-}\" ] || exec /usr/bin/docker \"$@\"\n"
	"export DOCKER_HOST=unix://$run/docker.sock\n"
	"answers() { /usr/bin/docker version >/dev/null 2>&1; }\n"
	"tries=0\n"
	"until answers; do\n"
	"  if [ $tries = 0 ]; then\n"
	"    [ $run = /run ] || sudo sh -c \"install -d -o $(id -u) -m 700 $run\n"
	"    modprobe -a tun overlay bridge veth nf_tables nft_compat; chmod 666 /dev/net/tun\"\n"
	"  elif kill -0 $! 2>/dev/null; then\n"
	"    sleep 1\n"
	"    continue\n"
	"  elif [ $tries = 5 ] || ! grep -q 'timeout waiting' $run/dockerd.log; then\n"
	"    tail $run/dockerd.log >&2\n"
	"    exit 1\n"
	"  fi\n"
	"  tries=$((tries + 1))\n"
	"  XDG_RUNTIME_DIR=$run PATH=$PATH:/usr/sbin setsid $daemon "
	"</dev/null >$run/dockerd.log 2>&1 &\n"
	"done\n"
	"exec /usr/bin/docker \"$@\"\n";

struct debian {
	const struct debian_request *request;
	const char *mirror;
	struct strlist base, wanted;
};

static char *apt_sources(const char *mirror)
{
	if (!streq(mirror, DEFAULT_MIRROR))
		return xasprintf("deb %s " DEBIAN_SUITE " main\n", mirror);
	return xstrdup("deb " DEFAULT_MIRROR " " DEBIAN_SUITE " main\n"
		       "deb " DEFAULT_MIRROR "-security " DEBIAN_SUITE "-security main\n");
}

static bool add_docker_wrapper(struct vm *vm, struct err *err)
{
	return setup_run_quietly(
		vm, "set up Docker", "printf %s \"$2\" >$1 && chmod +x $1",
		STRINGS(IMPORT_ROOT "/usr/local/bin/docker", debian_docker_wrapper), err);
}

static bool install_all(struct vm *vm, void *context, struct err *err)
{
	const struct debian *debian = context;
	AUTO(setup_release) struct setup setup = { .action = "install Debian", .show = true };
	AUTO(free) char *sources = apt_sources(debian->mirror);
	AUTO(free) char *base = strlist_join(&debian->base, " ");
	AUTO(free) char *wanted = strlist_join(&debian->wanted, " ");

	if (setup_run_script(&setup, vm, enter, STRINGS(install, sources, base, wanted), NULL, err))
		return !debian->request->with_docker || add_docker_wrapper(vm, err);
	network_all_succeeded(vm_info(vm)->network, err);
	return false;
}

static bool fill(struct draft *draft, void *context, struct err *err)
{
	struct debian *debian = context;
	AUTO(rootfs_release) struct rootfs rootfs = { .name = "Debian's base", .layered = true };
	const char *const mirrors[] = { debian->mirror, NULL };
	const struct import_step step = { install_all, debian,
					  setup_network(draft->options, mirrors), ROOM_BYTES,
					  debian->request->disk_mib * MIB };

	if (!skip_prefix(debian->mirror, "https://"))
		report_warning("nothing proves that an http mirror's base system is Debian's");
	if (!debian_base_fetch(debian->mirror, store_arch(draft->store), draft->scratch, &rootfs,
			       &debian->base, err))
		return err_wrap(err, "cannot build Debian from %s", debian->mirror);
	return rootfs_survey(&rootfs, err) && import_disk_make(draft, &rootfs, &step, err);
}

char *import_debian(const struct store *store, const struct vm_options *options,
		    const struct debian_request *request, struct err *err)
{
	const char *const tools[] = { DEBIAN_TOOLS, NULL };
	struct recipe_options given = options->recipe;
	AUTO(recipe_release) struct recipe recipe = { 0 };

	if (!given.packages || !*given.packages)
		given.packages = tools;
	if (!recipe_from_options(&recipe, NULL, &given, err))
		return NULL;
	strlist_add(&recipe.packages,
		    request->with_docker ? DEBIAN_ALWAYS " " DEBIAN_DOCKER : DEBIAN_ALWAYS);

	struct debian debian = { request, recipe.mirror ? recipe.mirror : DEFAULT_MIRROR,
				 .wanted = recipe.packages };
	AUTO(free) char *usual_name = image_name_for_arch(
		store, request->with_docker ? DEBIAN_DOCKER_IMAGE : DEBIAN_IMAGE);
	const char *name = request->name ? request->name : usual_name;
	const struct draft_plan plan = {
		name, name,    request->replace ? TAKEN_REPLACE : TAKEN_REFUSE,
		fill, &debian, options->init == INIT_IMAGE
	};
	char *entry = draft_publish(store, options, &plan, err);

	strlist_release(&debian.base);
	return entry;
}

bool import_debian_if_missing(const struct store *store, const struct vm_options *options,
			      struct err *err)
{
	AUTO(free) char *name = image_name_for_arch(store, DEBIAN_IMAGE);
	AUTO(free) char *save =
		image_may_be_path(store, DEBIAN_IMAGE) ? save_find(DEBIAN_IMAGE) : NULL;

	if (save)
		return true;

	const struct store own = store_choosing(store, name);
	AUTO(image_close) struct image *image = image_open(&own, name, err);
	struct vm_options builder = *options;

	if (image || err->kind != ERR_NOT_FOUND)
		return image;
	/* All projects share this image, so one VM's wishes stay out of it. */
	builder.recipe = (struct recipe_options){ .mirror = options->recipe.mirror };
	builder.init = INIT_AUTO;

	AUTO(free) char *entry = import_debian(store, &builder, &(struct debian_request){ 0 }, err);

	/* Another esq may have been quicker. */
	return entry || err->kind == ERR_CONFLICT;
}
