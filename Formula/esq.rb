# Homebrew has not run this formula yet. docs/install.md says how to try it.
class Esq < Formula
  desc "Linux VM for a coding agent, a script or a CI job"
  license "MIT"
  # esq has no public address, so the source is the tap that holds this file.
  head "file://#{File.expand_path("..", __dir__)}", using: :git, branch: "main"

  depends_on "zig" => :build
  depends_on "cjson"
  depends_on "curl"
  depends_on "libarchive"
  depends_on "libmicrohttpd"
  depends_on "libsodium"
  depends_on :macos
  depends_on "openssl@3"
  depends_on "qemu"
  depends_on "utf8proc"
  depends_on "wslay"

  def install
    system "make", "install", "PREFIX=#{prefix}"
  end

  test do
    assert_match(/^esq \d/, shell_output("#{bin}/esq --version"))
  end
end
