# What the workflow's Windows jobs share. It adds an account, so it is for throwaway machines.

Set-StrictMode -Version Latest

[string]$UserName = 'standard'
# The standard user's own, with copies of the executables.
[string]$Stage = 'C:\stage'
[string]$PasswordFile = Join-Path $env:RUNNER_TEMP 'password.xml'
# How every SID that stands for a rule begins.
[string]$RuleSidPrefix = 'S-1-5-21-1751475303-'

function Initialize-StandardUser {
    [securestring]$password = [securestring]::new()
    "aA1!$(New-Guid)".ToCharArray() | ForEach-Object { $password.AppendChar($_) }
    $password | Export-Clixml $PasswordFile
    New-LocalUser $UserName -Password $password | Add-LocalGroupMember -SID 'S-1-5-32-545'
    New-Item -ItemType Directory "$Stage\workspace" | Out-Null
    icacls $Stage /inheritance:r /grant "${UserName}:(OI)(CI)F" '*S-1-5-32-544:(OI)(CI)F' '*S-1-5-18:(OI)(CI)F'
    icacls $env:GITHUB_WORKSPACE /grant "${UserName}:(OI)(CI)RX"
    Copy-Item target\debug\*.exe $Stage
    Invoke-AsStandardUser 'whoami /all'
}

# Makes this server like a PC: PowerShell runs no scripts, and every user has the tools.
function Initialize-Machine {
    Set-ItemProperty HKLM:\SOFTWARE\Microsoft\PowerShell\1\ShellIds\Microsoft.PowerShell ExecutionPolicy Restricted
    Copy-Item -Recurse (rustc --print sysroot) "$env:ProgramFiles\Rust"
    [string[]]$folders = @("$env:ProgramFiles\Rust\bin") + ('python', 'node').ForEach({ Split-Path (Get-Command $_).Source })
    $folders | Add-Content $env:GITHUB_PATH
    [string]$path = ($folders + [Environment]::GetEnvironmentVariable('Path', 'Machine')) -join ';'
    [Environment]::SetEnvironmentVariable('Path', $path, 'Machine')
}

# Runs a line of cmd.exe, with the user's own profile and variables, and checks its exit code.
function Invoke-AsStandardUser([string]$Line, [int]$Expected = 0) {
    $start = [Diagnostics.ProcessStartInfo]::new($env:ComSpec, "/d /s /c `"$Line 2>&1`"")
    $start.UserName = $UserName
    $start.Domain = '.'
    $start.Password = Import-Clixml $PasswordFile
    $start.LoadUserProfile = $true
    $start.WorkingDirectory = "$Stage\workspace"
    $start.RedirectStandardOutput = $true
    [Diagnostics.Process]$process = [Diagnostics.Process]::Start($start)
    while ($null -ne ($said = $process.StandardOutput.ReadLine())) { $said }
    $process.WaitForExit()
    if ($process.ExitCode -ne $Expected) { throw "$Line ended with $($process.ExitCode)" }
}

function Invoke-TestAsStandardUser([string]$Filters) {
    [string[]]$failed = @()
    foreach ($executable in Get-Content "$env:RUNNER_TEMP\tests.txt") {
        try { Invoke-AsStandardUser "`"$executable`" $Filters" } catch { $failed += $executable }
    }
    if ($failed) { throw "failed: $failed" }
}

# One line for each thing of Hedgerow's, of the kinds that setup and runs add.
function Get-Trace {
    [string]$work = Join-Path $env:RUNNER_TEMP 'trace'
    [string]$hidden = 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion\Winlogon\SpecialAccounts\UserList'
    [string[]]$profiles = (Get-CimInstance Win32_UserProfile | Where-Object { -not $_.Special }).LocalPath

    (Get-LocalUser).Name + (Get-LocalGroup).Name + (Get-NetFirewallRule).DisplayName + $profiles -match 'Hedgerow'
    if (Test-Path $hidden) { @((Get-Item $hidden).Property) -match 'Hedgerow' }
    netsh wfp show state file="$work.xml" | Out-Null
    Select-String -Path "$work.xml" -Pattern 'Hedgerow sandbox' -CaseSensitive -Raw

    [string[]]$folders = @("$env:ProgramFiles\Hedgerow Sandbox") + $profiles.ForEach({ "$_\AppData\Local\hedgerow" })
    $folders | Where-Object { Test-Path $_ }

    # The group's SID is noted while it has a name.
    Get-LocalGroup | Where-Object Name -Like 'HedgerowUsers-*' |
        ForEach-Object { $_.SID.Value } | Add-Content "$work.sids"
    [string[]]$sids = @($RuleSidPrefix) + @(Get-Content "$work.sids" -ErrorAction Ignore)
    foreach ($tree in $Stage, "$env:SystemDrive\Users\$UserName", $env:PUBLIC, "$env:GITHUB_WORKSPACE\target\debug") {
        # It always fails on some file that is in use.
        cmd /c "icacls $tree /save $work.acl /t /c /l /q >nul 2>&1 & exit 0"
        if (Select-String -Path "$work.acl" -Encoding unicode -Pattern $sids -SimpleMatch -Quiet) {
            "access entries in $tree"
        }
    }
}
