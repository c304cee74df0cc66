# Looks at a board, and changes nothing. It needs no more than a small BusyBox.
# Arguments: the mark of an answer, the prefix or nothing, the default prefix, the link to the
# deployed prefix, the name of a temporary one, the pattern of uploads, and the installer's PID file.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH
mark=$1 prefix=$2 default=$3 link=$4 temporary=$5 uploads=$6 pid_file=$7

say() { printf '%s%s %s\n' "$mark" "$1" "$2"; }
has() { say has "$1"; }

# The nearest folder, from $1 upwards, in which a user other than root can replace files.
# A sticky one, as /tmp is, counts only if it is $2.
find_shared() {
    above=$1
    while :; do
        [ -O "$above" ] || break
        case $(ls -ldn "$above" 2>/dev/null | { read -r mode _ _ gid _; echo "$mode:$gid"; }) in
        ?????????[tT]*) [ "$above" != "$2" ] || break ;;
        ????????w* | ?????w*:[!0]*) break ;;
        esac
        [ "$above" != / ] || return
        above=${above%/*}
        above=${above:-/}
    done
    say shared "$above"
}

# The file system that the folder is on, or would be made on.
describe() {
    folder=$1
    while [ ! -e "$folder" ]; do
        folder=${folder%/*}
        folder=${folder:-/}
    done
    say folder "$1"
    [ -d "$folder" ] || { say blocked "$folder"; return; }
    real=$(cd -P "$folder" && pwd)
    say real "$real"
    if [ -e "$1" ]; then find_shared "${real:-/}" "$real"; else find_shared "${real:-/}" ""; fi
    say df "$(df -Pk "$folder" 2>/dev/null | tr '\n' ' ')"
    [ ! -e "$1" ] || say exists yes
    [ ! -e "$1" ] || { [ -O "$1" ] && [ ! -L "$1" ]; } || say foreign yes
    [ -L "$1/bundle" ] || [ ! -e "$1/bundle" ] || say blocked "$1/bundle"
    [ ! -L "$1/bundle" ] || say bundle "$(readlink "$1/bundle")"
    for upload in "$1"/$uploads; do
        [ ! -d "$upload" ] || say upload "${upload##*/} $(du -sk "$upload")"
    done
    pid=$(cat "$1/$pid_file" 2>/dev/null)
    ! grep -qs installer "/proc/${pid:-0}/cmdline" || say busy yes
}

say machine "$(uname -m)"
say kernel "$(uname -r)"
while read -r line; do say mount "$line"; done </proc/mounts
while read -r name kib _; do [ "$name" != MemTotal: ] || say memory "$kib"; done </proc/meminfo
[ ! -e /proc/sys/kernel/perf_event_paranoid ] || has perf-events
for program in cat grep mkdir mv readlink rm sleep tar; do
    command -v "$program" >/dev/null || say missing "$program"
done
! command -v gzip >/dev/null || has gzip
! perf version >/dev/null 2>&1 || has perf
[ ! -e /etc/perfboard/perfboard.toml ] || has settings
[ ! -d /var/lib/perfboard/keys ] || has default-data
[ ! -e /etc/systemd/system/perfboard.service ] || has unit
for script in /etc/init.d/perfboard /etc/init.d/S90perfboard; do
    [ ! -e "$script" ] || grep -qs 'perfboard deploy. replaces' "$script" || say script "$script"
done
for folder in /usr/local/bin /usr/bin; do
    [ -L "$folder/perfboard" ] || [ ! -e "$folder/perfboard" ] || has own-command
done

if [ -d /run/systemd/system ]; then
    say init systemd
elif [ -d /etc/init.d ] && { [ -d /etc/rc5.d ] || [ -d /etc/rc2.d ]; }; then
    say init sysv
elif grep -qs 'init\.d/S[[?*]' /etc/init.d/rcS; then
    say init rcS
elif [ -f /etc/inittab ] && readlink /proc/1/exe | grep -q busybox; then
    say init inittab
fi

deployed=$(readlink "$link")
[ -z "$deployed" ] || say deployed "$deployed"
[ ! -e "${prefix:-${deployed:-$default}}/pyvenv.cfg" ] || has pip-installation
for each in "${prefix:-${deployed:-$default}}" ${deployed:+"$deployed"} /etc /var/lib \
    /usr/local/bin /usr/bin "/run/$temporary" "/tmp/$temporary" "/dev/shm/$temporary"; do
    describe "$each"
done
say end ""
