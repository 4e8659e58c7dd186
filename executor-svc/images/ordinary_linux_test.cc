// What a program finds in a stock Debian container, it finds in the default image.
#include "executor-svc/testing/sandbox_fixture.h"

namespace tollbox::executor {
namespace {

class OrdinaryLinux : public SandboxFixture {
 protected:
  // Each script, and what it prints.
  void ExpectOutputs(std::initializer_list<std::pair<const char*, const char*>> cases) {
    for (const auto& [script, output] : cases) EXPECT_EQ(OutputOf(script), output) << script;
  }
};
FOR_LAUNCHERS(OrdinaryLinux, LauncherKind::kNamespaces, GvisorKind());

TEST_P(OrdinaryLinux, GitWorksAtOnce) {
  ExpectOutputs(
      {{"git init -q; git commit -q --allow-empty -m a; git log --format=%an", "Sandbox User\n"},
       {"git config --global user.name A; git init -q /tmp/o; "
        "git -C /tmp/o commit -q --allow-empty -m a; git clone -q /tmp/o .; "
        "git log --format=%an",
        "A\n"}});
}

TEST_P(OrdinaryLinux, HasTheUsualPrograms) {
  ExpectOutputs(
      {{"for p in bc file getconf getent hostname iconv ldconfig ldd less locale lsof make nano "
        "openssl patch perl rg rsync sqlite3 sysctl time tput tree vi wget xxd zdump zip zstd; "
        "do type -P $p >/dev/null || echo $p; done",
        ""},
       {R"(printf '\xe9' | iconv -f latin1 -t utf8 | xxd -p)", "c3a9\n"},
       {"echo a >a; echo b >b; diff -u a b >p; patch -s a p; zip -q z a; unzip -p z; file -b z.zip "
        "| cut -c1-3",
        "b\nZip\n"},
       {R"(printf 'all:\n\t@echo made\n' >Makefile; make)", "made\n"}});
}

TEST_P(OrdinaryLinux, HasEveryUtf8Locale) {
  ExpectOutputs(
      {{"export LANG=en_US.UTF-8; echo é | sed s/./x/; printf 'B\\na\\n' | sort", "x\na\nB\n"},
       {"LC_ALL=de_DE.UTF-8 date -d 2020-03-01 +%B", "März\n"},
       {"echo 日本 | LC_ALL=ja_JP.UTF-8 wc -m", "3\n"},
       {"TZ=Asia/Tokyo date -d @0 +%H%Z; date +%Z", "09JST\nUTC\n"}});
}

TEST_P(OrdinaryLinux, AProgramFindsItsLocaleInTwoIndexes) {
  ExpectOutputs({{"grep -o '/[^/]*$' /proc/$$/maps | grep -E 'LC_|locale|gconv' | sort -u; :",
                  "/gconv-modules.cache\n/locale-archive\n"}});
}

TEST_P(OrdinaryLinux, HasTheUsualFilesAndFolders) {
  ExpectOutputs(
      {{"id; getent passwd root nobody | cut -d: -f1; . /etc/os-release; echo $ID",
        "uid=1000(user) gid=1000(user) groups=1000(user)\nroot\nnobody\ntollbox\n"},
       {"echo a >/var/tmp/a; cat /var/tmp/a; /usr/local/bin/env /sbin/ldconfig -p | grep -c "
        "libc.so",
        "a\n1\n"},
       {"grep -c -m1 BEGIN /etc/ssl/certs/ca-certificates.crt; grep -c ' /workspace ' /etc/mtab",
        "1\n1\n"},
       {"python3 -c 'import ctypes.util, socket; "
        "print(ctypes.util.find_library(\"c\"), socket.getservbyname(\"https\"))'",
        "libc.so.6 443\n"},
       {"bash -lc 'echo $PATH'", "/home/user/.local/bin:/usr/bin:/bin\n"}});
}

TEST_P(OrdinaryLinux, ItsOwnServerAnswersToEveryNameOfLoopback) {
  EXPECT_EQ(OutputOf(R"(echo hi >a; python3 -m http.server 8000 >/dev/null 2>&1 &
    until curl -s localhost:8000 >/dev/null; do sleep 0.1; done
    for host in 127.0.0.1 0.0.0.0 $(hostname -f) app.localhost; do curl -sS $host:8000/a; done
    wget -qO- localhost:8000/a)"),
            "hi\nhi\nhi\nhi\nhi\n");
}

}  // namespace
}  // namespace tollbox::executor
