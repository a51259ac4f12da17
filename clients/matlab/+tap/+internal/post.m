function [body, header] = post(link, service, method, options, body)
%POST A request on a link. The calibration goes only to a service that asks for it, as one does after a restart.
    send = @() tap.internal.request(link, service, method, [link.query, link.calibration, options], body);
    try
        [body, header] = send();
    catch problem
        if ~strcmp(problem.identifier, 'tap:unknown_calibration') || isempty(link.saved)
            rethrow(problem);
        end
        tap.internal.request(link, service, 'calibrations', {}, link.saved);
        [body, header] = send();
    end
end
