#include "vm/build/prepare_packages.h"

#include "util/text.h"
#include "vm/build/setup.h"

#define MAX_MIRRORS 32
#define URLS " | grep -Eo 'https?://[^[:space:]]+' || :\n"

/* Shell scripts, whose arguments are the packages unless it is said otherwise. */
struct package_manager {
	const char *name;
	const char *survey; /* prints "complete" if it is so, and the mirrors */
	const char *set_mirror; /* $1 is its address */
	const char *add_key; /* $1 is its file's name, and stdin its content */
	const char *install;
	const char *finish; /* prints what is installed */
	const char *untrusted, *no_index; /* what install prints in these cases */
	const char *unknown[3][2]; /* what install prints before and after a name it cannot find */
};

static const struct package_manager apk = {
	.name = "apk",
	.survey = "[ \"$(apk info --no-network -e \"$@\" 2>/dev/null | wc -l)\" -lt $# ] || echo "
		  "complete\n"
		  "cat /etc/apk/repositories /etc/apk/repositories.d/*.list 2>/dev/null | "
		  "sed 's/#.*//'" URLS,
	.set_mirror = "branch=v$(cut -d. -f1,2 /etc/alpine-release)\n"
		      "case $branch in *_*) branch=edge ;; esac\n"
		      "printf '%s\\n' \"$1/$branch/main\" \"$1/$branch/community\" "
		      ">/etc/apk/repositories\n",
	.add_key = "cat >\"/etc/apk/keys/$1\"",
	.install = "apk add --no-cache --no-progress \"$@\"",
	.finish = "rm -rf /var/cache/apk/*\n"
		  "apk info --no-network -v 2>/dev/null",
	.untrusted = "UNTRUSTED signature",
	.no_index = "APKINDEX.tar.gz: ",
	.unknown = { { " ", " (no such package)" } },
};

static const struct package_manager apt = {
	.name = "apt-get",
	.survey = "found=$(dpkg-query -Wf '${db:Status-Status}\\n' \"$@\" 2>/dev/null | "
		  "grep -cx installed || :)\n"
		  "[ \"$found\" -lt $# ] || echo complete\n"
		  "apt-get indextargets --no-release-info --format '$(REPO_URI)'" URLS,
	.set_mirror =
		". /etc/os-release\n"
		"cd /etc/apt\n"
		"for file in sources.list.d/debian.sources sources.list.d/ubuntu.sources; do\n"
		"  [ ! -e $file ] || mv $file $file.disabled\n"
		"done\n"
		"[ \"$ID\" = ubuntu ] && parts='main universe' || parts=main\n"
		"echo \"deb $1 ${VERSION_CODENAME:-sid} $parts\" >sources.list\n",
	.add_key = "key=/etc/apt/trusted.gpg.d/esq-mirror\n"
		   "cat >$key.gpg\n"
		   "! grep -q 'BEGIN PGP' $key.gpg || mv $key.gpg $key.asc\n",
	/* The disk is synced at the end, and no service should start in a VM that is about to stop.
	 */
	.install = "rc=/usr/sbin/policy-rc.d\n"
		   "if [ ! -e $rc ]; then\n"
		   "  trap 'rm $rc' EXIT\n"
		   "  printf '#!/bin/sh\\nexit 101\\n' >$rc\n"
		   "  chmod +x $rc\n"
		   "fi\n"
		   "apt-get -q -o Acquire::Languages=none -o APT::Update::Error-Mode=any update\n"
		   "apt-get -qy -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=0 "
		   "-o Dpkg::Options::=--force-unsafe-io -o Dpkg::Options::=--force-confold "
		   "install --no-install-recommends \"$@\"\n",
	.finish = "rm -rf /var/cache/apt/archives/*.deb /var/cache/apt/*.bin /var/lib/apt/lists/*\n"
		  "dpkg-query -Wf '${Package}-${Version}\\n'",
	.untrusted = "is not signed",
	.no_index = "does not have a Release file",
	.unknown = { { "Unable to locate package ", "\n" },
		     { "Package '", "' has no installation candidate" } },
};

static bool read_lines(struct vm *vm, const char *action, const char *script,
		       const char *const *args, struct strlist *lines, struct err *err)
{
	AUTO(setup_release) struct setup setup = { .action = action };

	if (!setup_run_script(&setup, vm, script, args, NULL, err))
		return false;
	for (const char *at = buf_str(&setup.output); at += strspn(at, "\n"), *at;) {
		size_t len = strcspn(at, "\n");

		strlist_add_owned(lines, xstrndup(at, len));
		at += len;
	}
	return true;
}

static bool find_manager(struct packages *packages, struct vm *vm, struct err *err)
{
	static const char script[] =
		"for name; do ! command -v $name >/dev/null || echo $name; done";
	AUTO(strlist_release) struct strlist found = { 0 };

	if (!read_lines(vm, "find the package manager", script, STRINGS(apk.name, apt.name), &found,
			err))
		return false;
	if (strlist_contains(&found, apt.name))
		packages->manager = &apt;
	else if (strlist_contains(&found, apk.name))
		packages->manager = &apk;
	else
		return err_set(err, ERR_INVALID, "it has neither apk nor apt");
	return true;
}

bool packages_survey(struct packages *packages, struct vm *vm, const struct recipe *recipe,
		     struct err *err)
{
	AUTO(strlist_release) struct strlist lines = { 0 };

	if (!find_manager(packages, vm, err) ||
	    !read_lines(vm, "read the package settings", packages->manager->survey,
			strlist_vector(&recipe->packages), &lines, err))
		return false;
	packages->complete = strlist_contains(&lines, "complete");
	strlist_sort_unique(&lines);
	for (size_t i = 0; i < lines.count; i++)
		if (skip_prefix(lines.items[i], "http"))
			strlist_add(&packages->mirrors, lines.items[i]);
	return packages->mirrors.count <= MAX_MIRRORS ||
	       err_set(err, ERR_INVALID, "it lists more than %d mirrors", MAX_MIRRORS);
}

void packages_release(struct packages *packages)
{
	strlist_release(&packages->mirrors);
}

static bool calls_unknown(const struct package_manager *manager, const char *output,
			  const char *package)
{
	for (size_t i = 0; manager->unknown[i][0]; i++) {
		AUTO(free) char *sign = xasprintf("%s%s%s", manager->unknown[i][0], package,
						  manager->unknown[i][1]);

		if (strstr(output, sign))
			return true;
	}
	return false;
}

static bool explain_failure(const struct packages *packages, const struct recipe *recipe,
			    const char *output, struct err *err)
{
	const struct package_manager *manager = packages->manager;
	AUTO(strlist_release) struct strlist unknown = { 0 };
	AUTO(free) char *mirrors = strlist_join(&packages->mirrors, " or ");

	/* Without an index every package looks unknown, so these come first. */
	if (strstr(output, manager->untrusted)) {
		err_set(err, ERR_INVALID, "%s does not trust the mirror's signature",
			manager->name);
		return err_hint(err, "name the mirror's public key with --mirror-key");
	}
	if (strstr(output, manager->no_index)) {
		err_set(err, ERR_FAILED, "%s cannot read the index of %s", manager->name, mirrors);
		return err_hint(err, "a --mirror usually ends in /alpine, /debian or /ubuntu");
	}
	if (strstr(output, strerror(ENOSPC)))
		return err_hint(err, "give the guest more room with --disk-size");
	for (size_t i = 0; i < recipe->packages.count; i++)
		if (calls_unknown(manager, output, recipe->packages.items[i]))
			strlist_add(&unknown, recipe->packages.items[i]);
	if (!unknown.count)
		return false;

	AUTO(free) char *names = strlist_join(&unknown, "', '");

	err_set(err, ERR_NOT_FOUND, "%s knows no package '%s'", manager->name, names);
	return err_hint(err, "check the name: it differs between distributions");
}

static bool configure(struct vm *vm, const char *script, const char *argument,
		      const struct buf *input, struct err *err)
{
	AUTO(setup_release) struct setup setup = { .action = "set the mirror" };

	return !argument || setup_run_script(&setup, vm, script, STRINGS(argument), input, err);
}

bool packages_install(const struct packages *packages, struct vm *vm, const struct recipe *recipe,
		      struct err *err)
{
	const struct package_manager *manager = packages->manager;
	AUTO(setup_release) struct setup setup = { .action = "install the packages", .show = true };

	if (!configure(vm, manager->set_mirror, recipe->mirror, NULL, err) ||
	    !configure(vm, manager->add_key, recipe->key_name, &recipe->key, err))
		return false;
	return packages->complete ||
	       setup_run_script(&setup, vm, manager->install, strlist_vector(&recipe->packages),
				NULL, err) ||
	       explain_failure(packages, recipe, buf_str(&setup.output), err);
}

bool packages_finish(const struct packages *packages, struct vm *vm, cJSON *identity,
		     struct err *err)
{
	static const char versions[] = "bash=$(bash --version)\n"
				       "echo \"$bash\" | head -n 1\n"
				       "python3 --version\n";
	AUTO(strlist_release) struct strlist installed = { 0 };
	AUTO(strlist_release) struct strlist checks = { 0 };

	if (!read_lines(vm, "run bash and python3", versions, NULL, &checks, err) ||
	    !read_lines(vm, "list the packages", packages->manager->finish, NULL, &installed, err))
		return false;
	strlist_sort_unique(&installed);
	json_add_strings(identity, "installed", strlist_vector(&installed));
	json_add_strings(identity, "checks", strlist_vector(&checks));
	return true;
}
